import { create, type JsonValue, toJson } from "@bufbuild/protobuf";
import { ListValueSchema } from "@bufbuild/protobuf/wkt";

import {
  type Array as ArrayMessage,
  DataType,
  type Rows,
  RowsSchema,
} from "./generated/weald/v1/data_pb.js";

/** Rows of numbers in the packed form, which is the fast one. null and NaN are missing. */
export function matrix(rows: readonly ArrayLike<number | null>[], names: string[] = []): Rows {
  const columns = rows[0]?.length ?? 0;
  const view = new DataView(new ArrayBuffer(8 * rows.length * columns));
  rows.forEach((row, index) => {
    if (row.length !== columns) {
      throw new RangeError(`row ${index} has ${row.length} values, and row 0 has ${columns}`);
    }
    for (let column = 0; column < columns; column++) {
      const value = row[column] ?? NaN;
      if (typeof value !== "number") {
        throw new TypeError(`row ${index}, column ${column} is not a number; send text as records`);
      }
      view.setFloat64(8 * (index * columns + column), value, true);
    }
  });
  const data = new Uint8Array(view.buffer);
  const shape = [rows.length, columns];
  return create(RowsSchema, { names, matrix: { type: DataType.FLOAT64, shape, data } });
}

/** A reply's array as nested lists. An integer past 2^53 is a string, in either form. */
export function read(array: ArrayMessage | undefined): JsonValue {
  if (array === undefined) return null;
  if (array.values) return toJson(ListValueSchema, array.values);
  const view = new DataView(array.data.buffer, array.data.byteOffset, array.data.byteLength);
  let next = 0;
  const nest = (depth: number): JsonValue =>
    depth === array.shape.length
      ? element(array, view, next++)
      : Array.from({ length: array.shape[depth] }, () => nest(depth + 1));
  return nest(0);
}

function element(array: ArrayMessage, view: DataView, index: number): JsonValue {
  switch (array.type) {
    case DataType.FLOAT32:
      return view.getFloat32(4 * index, true);
    case DataType.INT32:
      return view.getInt32(4 * index, true);
    case DataType.INT64: {
      const value = view.getBigInt64(8 * index, true);
      return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    }
    case DataType.BOOL:
      return view.getUint8(index) !== 0;
    case DataType.TEXT:
      return array.texts[view.getInt32(4 * index, true)];
    default:
      return view.getFloat64(8 * index, true);
  }
}
