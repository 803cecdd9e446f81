// Reads {patterns, texts} and prints, for each pattern, whether each text matches.
import { json } from "node:stream/consumers";

const { patterns, texts } = await json(process.stdin);
const expressions = patterns.map((pattern) => new RegExp(pattern, "u"));
console.log(JSON.stringify(expressions.map((expression) => texts.map((text) => expression.test(text)))));
