-- {serial} and {blob} stand for each database's own types. Times are seconds since 1970, at arrival.

-- One row for each task, and for each trace that is not one or that lends its spans to a named task.
CREATE TABLE tasks (
    position {serial},
    id TEXT NOT NULL UNIQUE,
    first_seen DOUBLE PRECISION NOT NULL,
    last_seen DOUBLE PRECISION NOT NULL,
    state TEXT,                              -- open, paused or closed, and NULL if this is not a task
    names TEXT,                              -- the task ids that this trace's spans name, two at most
    revision BIGINT NOT NULL DEFAULT 0,      -- of its chunks
    spans BIGINT NOT NULL DEFAULT 0,
    dropped BIGINT NOT NULL DEFAULT 0,       -- spans past the limit
    rooted INTEGER NOT NULL DEFAULT 0,       -- a span that may be its root has arrived
    due DOUBLE PRECISION,                    -- when to look at it next
    review DOUBLE PRECISION,                 -- when its calls have settled
    counted INTEGER NOT NULL DEFAULT 0,      -- it has closed or paused at least once
    calls_counted BIGINT NOT NULL DEFAULT 0,
    flagged INTEGER NOT NULL DEFAULT 0,      -- it has rows in halts
    agent TEXT,
    version TEXT,
    shadow INTEGER NOT NULL DEFAULT 0,
    outcome TEXT,                            -- at its last closure
    tenant TEXT,
    slice TEXT,
    tools TEXT,
    rules TEXT,
    verdict {blob}
);
CREATE INDEX tasks_due ON tasks (due) WHERE due IS NOT NULL;
CREATE INDEX tasks_by_version ON tasks (agent, version, position) WHERE state IS NOT NULL;
CREATE INDEX tasks_running ON tasks (agent, version, shadow, position) WHERE state = 'open' AND counted = 0;

-- The events that one batch brought for one task.
CREATE TABLE chunks (
    task BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    lender TEXT,                             -- the trace, if its spans name no task
    arrived DOUBLE PRECISION NOT NULL,
    spans BIGINT NOT NULL,
    events {blob} NOT NULL
);
CREATE INDEX chunks_by_task ON chunks (task, revision);

-- What the gate counts of each closed or paused task.
CREATE TABLE samples (
    position BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    shadow INTEGER NOT NULL,
    pair TEXT,
    live_version TEXT,
    speaks_for TEXT,                         -- the conversation in whose name it is tested
    sample {blob} NOT NULL
);
CREATE INDEX samples_by_version ON samples (agent, version, shadow, position);
CREATE INDEX samples_by_pair ON samples (agent, pair) WHERE pair IS NOT NULL;
CREATE INDEX samples_by_conversation ON samples (agent, version, speaks_for) WHERE speaks_for IS NOT NULL;

-- A version's current rollout, live or shadow.
CREATE TABLE rollouts (
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    shadow INTEGER NOT NULL,
    first_seen DOUBLE PRECISION NOT NULL,
    opened_at DOUBLE PRECISION,              -- NULL if its first task opened it
    reset_at DOUBLE PRECISION,
    baseline TEXT,                           -- as given to gate start
    evidence_at DOUBLE PRECISION,
    witnessed_at DOUBLE PRECISION,
    PRIMARY KEY (agent, version, shadow)
);

-- A rollout's running totals and decision against one baseline, which is '' for none.
CREATE TABLE comparisons (
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    shadow INTEGER NOT NULL,
    baseline TEXT NOT NULL,
    asked_at DOUBLE PRECISION NOT NULL,
    promoted TEXT,                           -- the hash of the policy under which it was
    halt TEXT,                               -- the reasons of a statistical halt
    tally {blob},                            -- NULL while nobody asks
    PRIMARY KEY (agent, version, shadow, baseline)
);

-- Critical findings and manual halts. A version is halted while one of its rows has no reset_at.
CREATE TABLE halts (
    id {serial},
    at DOUBLE PRECISION NOT NULL,
    agent TEXT NOT NULL,                     -- '' if not known, as is the version
    version TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    task TEXT,
    rule TEXT,
    anchors TEXT,
    retracted INTEGER NOT NULL DEFAULT 0,
    kept INTEGER NOT NULL,                   -- it and its task outlive retention
    noted INTEGER NOT NULL DEFAULT 0,        -- unattributed, and a version that it holds has been reset
    reset_at DOUBLE PRECISION
);
CREATE INDEX halts_standing ON halts (agent, version, id) WHERE reset_at IS NULL;
CREATE INDEX halts_by_task ON halts (task);

CREATE TABLE halted_versions (
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (agent, version)
);

CREATE TABLE history (
    id {serial},
    at DOUBLE PRECISION NOT NULL,
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    action TEXT NOT NULL,
    who TEXT NOT NULL,
    reason TEXT NOT NULL,
    evidence TEXT NOT NULL
);
CREATE INDEX history_by_version ON history (agent, version, id);

CREATE TABLE outbox (
    id {serial},
    trigger_name TEXT NOT NULL,
    event TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    due DOUBLE PRECISION NOT NULL,
    last_error TEXT
);

CREATE TABLE policies (
    agent TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL
);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    seen_at DOUBLE PRECISION NOT NULL,
    policies TEXT NOT NULL
);

-- Everything that was in the partition at read_to is in the store. Partition -1 is a topic not yet listed.
CREATE TABLE partitions (
    topic TEXT NOT NULL,
    number BIGINT NOT NULL,
    read_to DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (topic, number)
);

CREATE TABLE unreadable (
    id {serial},
    at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,                      -- record, span, task or gap
    source TEXT NOT NULL,
    reason TEXT NOT NULL,
    size BIGINT NOT NULL,
    head {blob} NOT NULL
);

-- A task that was put before the model judge.
CREATE TABLE judgments (
    task BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,                -- the task's, when it was read
    judgment TEXT                            -- NULL while the judge is asked, or if its worker died then
);

-- What each of them cost, for a day. The caps count these, which outlive their tasks.
CREATE TABLE judge_charges (
    id {serial},
    at DOUBLE PRECISION NOT NULL,
    cost BIGINT NOT NULL                     -- in microdollars: the most it can be, until it is known
);
CREATE INDEX judge_charges_by_time ON judge_charges (at);
