-- CREATE TABLE ... SELECT, which logs a rewritten definition and its rows together.
-- MySQL 5.7 refuses it while enforce_gtid_consistency is on.
-- not with GTIDs: mysql-5.7
-- servers: mariadb mysql-5.7 mysql-8.0 mysql-8.4 mysql-9.6
CREATE DATABASE w_create_select CHARACTER SET utf8mb4;
USE w_create_select;

CREATE TABLE origin (id INT PRIMARY KEY, v VARCHAR(10) CHARSET latin1, d DECIMAL(6,2));
INSERT INTO origin VALUES (1, 'één', 1.25), (2, NULL, -2.50), (3, 'drie', NULL);
CREATE TABLE copied AS SELECT * FROM origin;
CREATE TABLE computed (extra INT DEFAULT 9, PRIMARY KEY (id)) AS SELECT id, d * 2 AS twice, UUID() AS tag FROM origin;
CREATE TABLE no_rows AS SELECT * FROM origin WHERE id < 0;
CREATE TABLE IF NOT EXISTS copied AS SELECT * FROM origin;
UPDATE copied SET d = 0 WHERE id = 2;
