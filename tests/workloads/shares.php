<?php
// Spends 50%, 30% and 20% of its time under alpha, beta and gamma. With `blocked`, waits for good
// under each kind of frame.

namespace Shop;

function work(int $rounds): int
{
    for ($i = $sum = 0; $i < $rounds; $i++) $sum = ($sum + $i * 7) % 1000003;
    return $sum;
}

function alpha(int $unit): int { return work(5 * $unit); }
function beta(int $unit): int { return work(3 * $unit); }
function gamma(int $unit): int { return work(2 * $unit); }

class Cart
{
    public function total(): void
    {
        array_map(function () {
            foreach (self::pages() as $_);
        }, [1]);
    }

    private static function pages(): \Generator
    {
        yield from self::rows();
    }

    private static function rows(): \Generator
    {
        yield from self::cells();
    }

    private static function cells(): \Generator
    {
        yield (new \Fiber(render(...)))->start();
    }
}

function render(): void
{
    require 'vendor/view.php';
}

function main(): void
{
    // A varying length keeps a round out of step with the samples.
    for (;;) {
        $unit = mt_rand(2000, 6000);
        alpha($unit) + beta($unit) + gamma($unit);
    }
}

if (($argv[1] ?? '') === 'blocked') (new Cart())->total();
echo "ready\n";
main();
