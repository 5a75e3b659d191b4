// Gives alpha, beta and gamma 50%, 30% and 20% of the same work, which keeps the collector busy.
// Between rounds it compiles new functions, and drops them. `node shares.js worker` does so in a worker.
const { Worker, isMainThread } = require("node:worker_threads");
const { runInThisContext } = require("node:vm");

const kept = new Array(1 << 14).fill(null);
let next = 0;

function inlined(sum, i) {
    return (Math.imul(sum, 31) + i) | 0; // the inlined line
}

function work(times) {
    for (let i = 0; i < times * 2000; i++) {
        let sum = i % 2000;
        for (let j = 0; j < 50; j++) sum = inlined(sum, j); // the calling line
        kept[next++ % kept.length] = { sum, list: [i, sum] };
    }
}

function alpha() {
    work(5);
}

function beta() {
    work(3);
}

function gamma() {
    work(2);
}

// The number of each new function says which of these calls it.
const hosts = [0, 1, 2].map((n) => runInThisContext(`(function host${n}(f) { return f() + 1 })`));

function compileAnew(n) {
    const source = `(() => {
        function inner${n}(sum, i) { return (Math.imul(sum, 31) + i) | 0 }
        return function outer${n}() {
            let sum = 0;
            for (let i = 0; i < 2000; i++) sum = inner${n}(sum, i);
            return sum;
        }
    })()`;
    const outer = runInThisContext(source, { filename: `new${n}.js` });
    for (let i = 0; i < 400; i++) hosts[n % 3](outer);
}

function serve() {
    require("node:fs").writeSync(1, "ready\n");
    // Any may go first, so that none keeps meeting the cold caches or the collections.
    const parts = [alpha, beta, gamma];
    for (let round = 0; ; round++) {
        // From one place, or Maglev would inline them, and it does not record where.
        const first = Math.floor(3 * Math.random());
        for (let turn = first; turn < first + 3; turn++) parts[turn % 3]();
        if (round % 4 === 0) compileAnew(round / 4);
    }
}

if (isMainThread && process.argv[2] === "worker") new Worker(__filename);
else serve();
