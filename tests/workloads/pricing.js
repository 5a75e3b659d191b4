// A library for `checkout.ts`, which the tests install as the package `pricing`.
function computeQuote(rounds) {
    let sum = 0;
    for (let i = 0; i < rounds; i++) sum = (Math.imul(sum, 31) + i) | 0; // the library's loop
    return sum;
}

exports.quote = computeQuote;
