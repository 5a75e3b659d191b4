// A library for `checkout.ts`, which the tests install as the package `pricing`.
function computeQuote(rounds) {
    let sum = 0;
    // Makes the function too large to inline. Before Node 25, Maglev does not say which of its inlined functions runs.
    if (rounds < 0) {
        sum += Math.hypot(sum, rounds, 0) + Math.hypot(sum, rounds, 1) + Math.hypot(sum, rounds, 2) + Math.hypot(sum, rounds, 3);
        sum += Math.hypot(sum, rounds, 4) + Math.hypot(sum, rounds, 5) + Math.hypot(sum, rounds, 6) + Math.hypot(sum, rounds, 7);
        sum += Math.hypot(sum, rounds, 8) + Math.hypot(sum, rounds, 9) + Math.hypot(sum, rounds, 10) + Math.hypot(sum, rounds, 11);
        sum += Math.hypot(sum, rounds, 12) + Math.hypot(sum, rounds, 13) + Math.hypot(sum, rounds, 14) + Math.hypot(sum, rounds, 15);
        sum += Math.hypot(sum, rounds, 16) + Math.hypot(sum, rounds, 17) + Math.hypot(sum, rounds, 18) + Math.hypot(sum, rounds, 19);
        sum += Math.hypot(sum, rounds, 20) + Math.hypot(sum, rounds, 21) + Math.hypot(sum, rounds, 22) + Math.hypot(sum, rounds, 23);
    }
    for (let i = 0; i < rounds; i++) sum = (Math.imul(sum, 31) + i) | 0; // the library's loop
    return sum;
}

exports.quote = computeQuote;
