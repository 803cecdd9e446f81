// Reads [{name, strict, schema}] and prints, by name, why a schema is refused.
import { deepStrictEqual } from "node:assert";
import { json } from "node:stream/consumers";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { toStrictJsonSchema } from "openai/lib/transform";

const ajv = addFormats(new Ajv({ strict: true, allowUnionTypes: true, code: { optimize: false } }));
const compiled = new Set(); // Several dialects often give the same schema.
const problems = {};
for (const { name, strict, schema } of await json(process.stdin)) {
  try {
    const text = JSON.stringify(schema);
    if (!compiled.has(text)) ajv.compile(schema);
    compiled.add(text);
    // The converter repairs some schemas, and ours must need no repair.
    if (strict) deepStrictEqual(toStrictJsonSchema(schema), schema);
  } catch (error) {
    problems[name] = error.message;
  }
}
console.log(JSON.stringify(problems));
