-- Fills, indexes and groups a table of 500,000 orders, for the benchmark of --memory.
CREATE TABLE orders AS
  WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 500000)
  SELECT id, abs(random()) % 20000 AS customer, abs(random()) % 9999 AS cents, hex(randomblob(12)) AS code
  FROM ids;
CREATE INDEX by_code ON orders(code);
CREATE INDEX by_customer ON orders(customer, cents);
SELECT count(*) FROM (SELECT customer, group_concat(code) FROM orders GROUP BY customer ORDER BY sum(cents));
