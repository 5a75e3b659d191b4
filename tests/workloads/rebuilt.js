// Has `top` deoptimized in its inlined `middle`, and then stays there.
// `node --allow-natives-syntax rebuilt.js`
const native = (call) => new Function("f", `%${call}(f)`);

function spin() {
    require("node:fs").writeSync(1, "ready\n");
    for (;;);
}

function middle(isLast) {
    if (isLast) spin();
    return 1;
}

function top(isLast) {
    return middle(isLast) + 1;
}

native("NeverOptimizeFunction")(spin);
[top, middle].forEach(native("PrepareFunctionForOptimization"));
for (let i = 0; i < 20; i++) top(false);
native("OptimizeFunctionOnNextCall")(top);
top(false);
top(true);
