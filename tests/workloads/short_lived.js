// Keeps compiling functions that have an inlined call, and has each collected a moment later.
const source = (number) => `
  const inner${number} = (x) => (x * 31 + 7) % 1009;
  return function outer${number}() {
    let sum = 0;
    for (let i = 0; i < 20000; i++) sum = inner${number}(sum + i);
    return sum;
  };`;

console.log("ready");
for (let number = 0; ; number++) {
  const outer = new Function(source(number))();
  for (let round = 0; round < 200; round++) outer();
  for (let round = 0; round < 2; round++) gc({ type: "major", flavor: "last-resort" });
}
