<?php
// A front controller that renders with Twig. `Prices::slowLookup` is planted. `?excimer` also writes
// Excimer's samples to excimer.folded.

require '/usr/share/php/Twig/autoload.php';

class Prices
{
    public function slowLookup(int $wanted): int
    {
        for ($i = $price = 0; $i < 800; $i++) $price = ($price * 31 + $wanted) % 9973;
        return $price;
    }
}

function page(string $template, int $rows): string
{
    $loader = new Twig\Loader\ArrayLoader([
        'layout' => '<html>{% block body %}{% endblock %}</html>',
        'cart' => '{% extends "layout" %}{% block body %}{% for row in rows %}<li>{{ row.name|title }} '
            . '{{ prices.slowLookup(row.id)|number_format }} {{ row.tags|join(", ")|upper }}{% endfor %}{% endblock %}',
        'about' => '{% for row in rows %}{{ row.name|title }}{% endfor %}',
    ]);
    $twig = new Twig\Environment($loader, ['cache' => __DIR__ . '/cache']);
    $row = fn (int $id) => ['id' => $id, 'name' => "item <$id>", 'tags' => ['new', 'sale']];
    return $twig->render($template, ['rows' => array_map($row, range(1, $rows)), 'prices' => new Prices()]);
}

if (isset($_GET['excimer'])) {
    $excimer = new ExcimerProfiler();
    $excimer->setPeriod(0.001);
    $excimer->start();
}
echo strlen(page(str_starts_with($_SERVER['REQUEST_URI'], '/cart/') ? 'cart' : 'about', 2000)), "\n";
if (isset($excimer)) {
    $excimer->stop();
    file_put_contents(__DIR__ . '/excimer.folded', $excimer->getLog()->formatCollapsed(), FILE_APPEND);
}
