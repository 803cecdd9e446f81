import { create, type DescMessage, type JsonObject, type MessageInitShape, toJson } from "@bufbuild/protobuf";

/**
 * Writes the fields that were given, as the JSON object of a binding. False and 0
 * are values. Undefined, null and "" are left out, so that the backend refuses the call.
 */
export function boundJson<I extends DescMessage>(schema: I, values: MessageInitShape<I>): string {
  const json = toJson(schema, create(schema, values), { useProtoFieldName: true, alwaysEmitImplicit: true });
  const given = values as Record<string, unknown>;
  const bound: JsonObject = {};
  for (const field of schema.fields) {
    const value = (json as JsonObject)[field.name];
    if (value !== undefined && value !== "" && given[(field.oneof ?? field).localName] != null) {
      bound[field.name] = value;
    }
  }
  return JSON.stringify(bound);
}
