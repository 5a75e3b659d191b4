// Writes what `numbers.ts` and `history.ts` look at.

import { mkdirSync, writeFileSync } from "node:fs";
import {
  type SyntheticFrame,
  type SyntheticStack,
  WINDOWS,
  writePprof,
  writeWindow,
} from "./synthetic.ts";

const inFile = (file: string) => (name: string, more?: Partial<SyntheticFrame>) => ({
  name,
  file,
  ...more,
});
const [app, libc, libz, crypto] = [
  "/srv/app",
  "/lib/libc.so.6",
  "/lib/libz.so.1",
  "/env/_rust.abi3.so",
].map(inFile);
const numpy = "/env/site-packages/numpy";
const [main, cut] = [app("main", { line: 3 }), { name: "[truncated]", kind: "marker" }];
const breaks = (fix: string, name?: string) => ({ effect: "truncates", fix, package: name });
const many = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));

// These have 10,000 samples.
await writePprof("a.pb.gz", [
  [[main, libz("deflate"), libz("longest_match")], 630],
  [[cut, libz("longest_match", breaks("rebuild zlib", "zlib1g"))], 330],
  [[main, { name: "_sum", kind: "python", file: `${numpy}/_methods.py` }], 920],
  [[main, { name: "DOUBLE_add", file: `${numpy}/_multiarray_umath.so` }], 870],
  ...many(25, (index): SyntheticStack => [[main, app(`drop_${index}`), libc("free")], 2]),
  [[main, app("free_list")], 340],
  [[cut, crypto("aes_gcm_kernel", breaks("flags will not help"))], 500],
  [[cut, crypto("encrypt", breaks("build with force-frame-pointers"))], 100],
  [[main, app("init"), libc("init"), libc("read"), { name: "read", kind: "kernel" }], 260],
  [[main, { name: "handle", kind: "javascript", file: "/srv/app.js" }], 500],
  [[main, { name: "com.shop.Cart.sum", kind: "java", file: "[jit]" }], 500],
  ...many(
    125,
    (index): SyntheticStack => [[main, app(`a_function_with_a_long_name_${index}`)], 40],
  ),
]);

const grown = many(120, (index) => `main;grown_${index} 10\n`).join("");
const runs = {
  before: `${grown}main;removed 800\nmain;[truncated];lost 400\n`,
  after: `${grown}main;work 50\nmain 30\n`,
};
for (const [run, text] of Object.entries(runs)) {
  const folder = `results-of-the-nightly-benchmark-on-the-large-machine/${run}/out`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/cpu.folded`, text);
}

for (const store of ["store", "empty"]) {
  mkdirSync(`${store}/windows`, { recursive: true });
  writeFileSync(`${store}/FORMAT`, "fp-profile store 1\n");
}
await Promise.all(many(WINDOWS, writeWindow));
