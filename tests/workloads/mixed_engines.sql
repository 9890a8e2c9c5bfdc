-- Work that cannot be atomic: MyISAM written after InnoDB in one transaction, and non-atomic CREATE ... SELECT.
-- MySQL refuses these while enforce_gtid_consistency is on.
-- not with GTIDs: mysql-5.7 mysql-8.0 mysql-8.4
-- servers: mariadb mysql-5.7 mysql-8.0 mysql-8.4
CREATE DATABASE w_mixed_engines CHARACTER SET utf8mb4;
USE w_mixed_engines;

CREATE TABLE safe (id INT PRIMARY KEY, v VARCHAR(20)) ENGINE = InnoDB;
CREATE TABLE loose (id INT PRIMARY KEY, v VARCHAR(20)) ENGINE = MyISAM;
BEGIN;
INSERT INTO safe VALUES (1, 'kept');
SAVEPOINT s;
INSERT INTO safe VALUES (2, 'undone');
INSERT INTO loose VALUES (2, 'survives');
ROLLBACK TO s;
INSERT INTO safe VALUES (3, 'kept');
COMMIT;
UPDATE safe, loose SET safe.v = 'both', loose.v = 'both' WHERE safe.id = 3;
CREATE TABLE loose_copy ENGINE = MyISAM AS SELECT * FROM safe;

SET binlog_format = STATEMENT;
BEGIN;
INSERT INTO safe VALUES (4, 'undone');
INSERT INTO loose SELECT * FROM safe WHERE id = 4;
ROLLBACK;
BEGIN;
INSERT INTO safe VALUES (5, 'kept');
SAVEPOINT s;
INSERT INTO safe VALUES (6, 'undone');
INSERT INTO loose SELECT * FROM safe WHERE id = 6;
ROLLBACK TO s;
COMMIT;
CREATE TABLE by_statement AS SELECT id, CONCAT(v, '!') AS v FROM loose;
