-- Constraints, defaults, generated columns and views hold as on a heap.
\i sql_tests/twins.psql
CALL twins('t', $$(time timestamptz DEFAULT '2024-01-01', id integer GENERATED ALWAYS AS IDENTITY,
    n integer NOT NULL DEFAULT 7 CHECK (n < 100), twice integer GENERATED ALWAYS AS (n * 2) STORED CHECK (twice <> 26),
    word varchar(3))$$);

SELECT same($$INSERT INTO t DEFAULT VALUES RETURNING *$$);
SELECT same($$INSERT INTO t (n) VALUES (1), (NULL)$$);
SELECT same($$INSERT INTO t (n) VALUES (2), (100)$$);
SELECT same($$INSERT INTO t (n) VALUES (13)$$);
SELECT same($$INSERT INTO t (word) VALUES ('long')$$);
SELECT same($$INSERT INTO t (n) SELECT generate_series(20, 29)$$);
SELECT same($$UPDATE t SET n = NULL WHERE n = 25$$);
SELECT same($$UPDATE t SET n = n * 4$$);
SELECT same($$UPDATE t SET n = n + 1 WHERE n = 7 RETURNING twice$$);

-- New constraints are checked against the live rows.
SELECT same($$ALTER TABLE t ADD CHECK (n < 29)$$);
SELECT same($$ALTER TABLE t ADD CONSTRAINT small CHECK (n < 29) NOT VALID$$);
SELECT same($$UPDATE t SET word = 'a'$$);
SELECT same($$ALTER TABLE t VALIDATE CONSTRAINT small$$);
SELECT same($$DELETE FROM t WHERE n = 29$$);
SELECT same($$ALTER TABLE t VALIDATE CONSTRAINT small$$);
SELECT same($$ALTER TABLE t ALTER word SET NOT NULL$$);
SELECT same($$ALTER TABLE t ADD CHECK (word <> 'x')$$);
SELECT same($$UPDATE t SET word = 'a'$$);
SELECT same($$ALTER TABLE t ALTER word SET NOT NULL$$);
SELECT same($$ALTER TABLE t ADD extra integer DEFAULT 0 CHECK (extra > 0)$$);
SELECT same($$ALTER TABLE t ADD extra integer NOT NULL$$);
SELECT same($$ALTER TABLE t ADD CHECK (t::text <> '' AND tableoid <> 0)$$);

SELECT same($$CREATE VIEW low AS SELECT * FROM t WHERE n < 10 WITH CHECK OPTION$$);
SELECT same($$INSERT INTO low (n, word) VALUES (5, 'v') RETURNING twice$$);
SELECT same($$INSERT INTO low (n, word) VALUES (15, 'v')$$);
SELECT same($$UPDATE low SET n = n + 2$$);
SELECT same($$TRUNCATE t RESTART IDENTITY$$);
SELECT same($$INSERT INTO t (word) VALUES ('new') RETURNING id$$);
COPY t (n, word) FROM STDIN CSV;
100,a
\.
COPY t (n) FROM STDIN;
\N
\.

-- Unlike a heap, the table needs a time in each row.
INSERT INTO t (time, word) VALUES (NULL, 'a');
UPDATE t SET time = NULL;
