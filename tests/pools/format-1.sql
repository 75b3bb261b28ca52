-- A pool as format 1 stores it: 30 settled, and 12 reserved by a run that died.
BEGIN TRANSACTION;
CREATE TABLE days (
    pool TEXT NOT NULL,
    day INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    PRIMARY KEY (pool, day)
) WITHOUT ROWID;
INSERT INTO "days" VALUES('team',20822,30);
CREATE TABLE runs (
    pool TEXT NOT NULL,
    run TEXT NOT NULL,
    settled INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    holds INTEGER NOT NULL,
    seen REAL NOT NULL,
    PRIMARY KEY (pool, run)
) WITHOUT ROWID;
INSERT INTO "runs" VALUES('team','7f3a',30,12,1,1799064000.0);
CREATE INDEX holders ON runs (pool, reserved, holds, seen) WHERE holds > 0;
COMMIT;
PRAGMA user_version = 1;
