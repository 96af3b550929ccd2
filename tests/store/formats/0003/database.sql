BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE asset_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	asset TEXT NOT NULL, 
	extra TEXT NOT NULL, 
	dag_id TEXT, 
	run_id TEXT, 
	task_id TEXT, 
	map_index INTEGER NOT NULL, 
	at DATETIME NOT NULL
);
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	username TEXT NOT NULL, 
	address TEXT NOT NULL, 
	action TEXT NOT NULL, 
	status INTEGER NOT NULL, 
	CONSTRAINT pk_audit PRIMARY KEY (id)
);
CREATE TABLE connections (
	conn_id TEXT NOT NULL, 
	conn_type TEXT NOT NULL, 
	description TEXT, 
	host TEXT, 
	port INTEGER, 
	schema TEXT, 
	login TEXT, 
	encrypted_password TEXT, 
	encrypted_extra TEXT, 
	CONSTRAINT pk_connections PRIMARY KEY (conn_id)
);
INSERT INTO "connections" VALUES('db','postgres',NULL,'db',NULL,'sales','app','gAAAAABrOOJzi8v_elqi9rdswGh-R4qppQ6FZRHe0IwJgwGTuGJBXm6iZW7J8rEvPNLvkdCtUUP4ekoQLq3QEeGofWXbVIOJtw==',NULL);
CREATE TABLE dags (
	dag_id TEXT NOT NULL, 
	version TEXT NOT NULL, 
	file TEXT NOT NULL, 
	outline TEXT NOT NULL, 
	in_folder BOOLEAN NOT NULL, 
	paused BOOLEAN NOT NULL, 
	reason TEXT NOT NULL, 
	problem TEXT NOT NULL, 
	active_since DATETIME, 
	last_tick TEXT, 
	last_asset_event INTEGER NOT NULL, 
	CONSTRAINT pk_dags PRIMARY KEY (dag_id), 
	CONSTRAINT fk_dags_version FOREIGN KEY(version) REFERENCES versions (version)
);
INSERT INTO "dags" VALUES('etl','e9c7e3a73de500ad6f1889bd','dags/etl.py','{"dag_id":"etl","file":"dags/etl.py","source_file":"dags/etl.py","schedule":{"ticks":{"type":"Cron","expressions":["0 0 * * *"]},"text":"@daily"},"imports":["datetime","nbflow"]}',1,1,'','','2027-01-02 11:41:40.995096',NULL,0);
INSERT INTO "dags" VALUES('report','062f36cc8f1dc2d193ade7f4','dags/report.ipynb','{"dag_id":"report","file":"dags/report.ipynb","source_file":"dags/report.ipynb","kind":"notebook","schedule":{},"max_active_runs":1,"options":{"kernel":"python3"}}',1,1,'','','2027-01-02 11:41:40.995096',NULL,0);
CREATE TABLE earlier_attempts (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	try_number INTEGER NOT NULL, 
	tries_before_clear INTEGER NOT NULL, 
	reason TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	started_at DATETIME, 
	ended_at DATETIME, 
	wake_at DATETIME, 
	detail TEXT NOT NULL, 
	CONSTRAINT pk_earlier_attempts PRIMARY KEY (run, task_id, map_index, try_number), 
	CONSTRAINT fk_earlier_attempts_run FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
CREATE TABLE files (
	file TEXT NOT NULL, 
	errors TEXT NOT NULL, 
	loaded_at DATETIME NOT NULL, 
	stamps TEXT NOT NULL, 
	claims TEXT NOT NULL, 
	clashes TEXT NOT NULL, 
	CONSTRAINT pk_files PRIMARY KEY (file)
);
INSERT INTO "files" VALUES('dags/report.ipynb','[]','2027-01-02 11:41:40.995096','{"file":"1798890098411696325:1798890098411696325:484","environment":"53dba7e60ac17916"}','[{"dag_id":"report","source_file":"dags/report.ipynb","version":"062f36cc8f1dc2d193ade7f4"}]','[]');
INSERT INTO "files" VALUES('dags/etl.py','[]','2027-01-02 11:41:40.995096','{"file":"1798890098365312123:1798890098365312123:340","environment":"53dba7e60ac17916"}','[{"dag_id":"etl","source_file":"dags/etl.py","version":"e9c7e3a73de500ad6f1889bd"}]','[]');
CREATE TABLE leases (
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	CONSTRAINT pk_leases PRIMARY KEY (name)
);
CREATE TABLE missed_ticks (
	dag_id TEXT NOT NULL, 
	tick DATETIME NOT NULL, 
	dates TEXT NOT NULL, 
	CONSTRAINT pk_missed_ticks PRIMARY KEY (dag_id, tick)
);
CREATE TABLE pools (
	name TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	description TEXT NOT NULL, 
	CONSTRAINT pk_pools PRIMARY KEY (name)
);
INSERT INTO "pools" VALUES('few',2,'');
CREATE TABLE processes (
	id TEXT NOT NULL, 
	role TEXT NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	birth FLOAT NOT NULL, 
	version TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	beat_at DATETIME NOT NULL, 
	boot TEXT DEFAULT '' NOT NULL, 
	CONSTRAINT pk_processes PRIMARY KEY (id)
);
CREATE TABLE remote_jobs (
	"key" TEXT NOT NULL, 
	session TEXT NOT NULL, 
	run INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	holder TEXT, 
	beats INTEGER NOT NULL, 
	idle BOOLEAN NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	try_number INTEGER, 
	notebook TEXT, 
	outcome TEXT, 
	CONSTRAINT pk_remote_jobs PRIMARY KEY ("key")
);
CREATE TABLE runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	dag_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	version TEXT NOT NULL, 
	run_type TEXT NOT NULL, 
	state TEXT NOT NULL, 
	queued_at DATETIME NOT NULL, 
	run_after DATETIME NOT NULL, 
	logical_date DATETIME, 
	interval_start DATETIME, 
	interval_end DATETIME, 
	conf TEXT NOT NULL, 
	started_at DATETIME, 
	ended_at DATETIME, 
	reason TEXT NOT NULL, 
	owner TEXT, 
	revision INTEGER NOT NULL, 
	cancel TEXT, 
	run_limit INTEGER, 
	asset_events TEXT NOT NULL, 
	dated DATETIME NOT NULL, 
	tick DATETIME, 
	CONSTRAINT uq_runs_dag_id_run_id UNIQUE (dag_id, run_id), 
	CONSTRAINT uq_runs_dag_id_tick UNIQUE (dag_id, tick), 
	CONSTRAINT fk_runs_version FOREIGN KEY(version) REFERENCES versions (version)
);
INSERT INTO "runs" VALUES(1,'etl','manual__2027-01-02T11:41:42.072573+00:00','e9c7e3a73de500ad6f1889bd','manual','failed','2027-01-02 11:41:42.072573','2027-01-02 11:41:42.072573','2026-01-31 00:00:00.000000','2026-01-30 00:00:00.000000','2026-01-31 00:00:00.000000','{}','2027-01-02 11:41:42.103499','2027-01-02 11:41:42.220253','load failed: VariableNotFound: There is no variable ''target''. Set it with `nbflow variables set`.',NULL,5,NULL,NULL,'[]','2026-01-31 00:00:00.000000',NULL);
INSERT INTO "runs" VALUES(2,'report','manual__2027-01-02T11:41:42.830402+00:00','062f36cc8f1dc2d193ade7f4','manual','failed','2027-01-02 11:41:42.830402','2027-01-02 11:41:42.830402','2026-01-31 00:00:00.000000','2026-01-31 00:00:00.000000','2026-01-31 00:00:00.000000','{}','2027-01-02 11:41:42.837386','2027-01-02 11:41:43.060519','second failed: Cell 2: FileNotFoundError: [Errno 2] No such file or directory: ''extra.txt''',NULL,6,NULL,NULL,'[]','2026-01-31 00:00:00.000000',NULL);
CREATE TABLE sources (
	digest TEXT NOT NULL, 
	text TEXT NOT NULL, 
	CONSTRAINT pk_sources PRIMARY KEY (digest)
);
INSERT INTO "sources" VALUES('09605254ce424fe60af83ef0','{"cells": [{"cell_type": "code", "id": "c0", "metadata": {"tags": ["task:first"]}, "source": "rows = [1, 2]\nprint(\"counted\")", "execution_count": null, "outputs": []}, {"cell_type": "code", "id": "c1", "metadata": {"tags": ["task:second"]}, "source": "total = sum(rows) + int(open(\"extra.txt\").read())", "execution_count": null, "outputs": []}], "metadata": {"kernelspec": {"name": "python3", "display_name": "python3", "language": "python"}}, "nbformat": 4, "nbformat_minor": 5}');
INSERT INTO "sources" VALUES('5b28aaabd21f2ff602660b07','from datetime import date

from nbflow import DAG, Variable, task


@task
def extract():
    print("extracting")
    return {"day": date(2026, 1, 31), "rows": (1, 2)}


@task
def load(found):
    return [Variable.get("target"), found["day"].day, sum(found["rows"])]


with DAG("etl", schedule="@daily", timezone="UTC"):
    load(extract())
');
CREATE TABLE tasks (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	try_number INTEGER NOT NULL, 
	tries_before_clear INTEGER NOT NULL, 
	reason TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	started_at DATETIME, 
	ended_at DATETIME, 
	wake_at DATETIME, 
	detail TEXT NOT NULL, 
	CONSTRAINT pk_tasks PRIMARY KEY (run, task_id, map_index), 
	CONSTRAINT fk_tasks_run FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "tasks" VALUES(1,'extract',-1,'success',1,0,'','default_pool',0,'2027-01-02 11:41:42.103499','2027-01-02 11:41:42.169299',NULL,'{"rendered":{"templates_dict":null,"op_args":[],"op_kwargs":{}}}');
INSERT INTO "tasks" VALUES(1,'load',-1,'failed',1,0,'VariableNotFound: There is no variable ''target''. Set it with `nbflow variables set`.','default_pool',0,'2027-01-02 11:41:42.169299','2027-01-02 11:41:42.220253',NULL,'{"failure":{"message":"VariableNotFound: There is no variable ''target''. Set it with `nbflow variables set`.","traceback":"Traceback (most recent call last):\n  File \"/tmp/project/dags/etl.py\", line 14, in load\n    return [Variable.get(\"target\"), found[\"day\"].day, sum(found[\"rows\"])]\n            ^^^^^^^^^^^^^^^^^^^^^^\nVariableNotFound: There is no variable ''target''. Set it with `nbflow variables set`.\n"},"rendered":{"templates_dict":null,"op_args":[{"day":"<date>","rows":[1,2]}],"op_kwargs":{}}}');
INSERT INTO "tasks" VALUES(2,'first',-1,'success',1,0,'','default_pool',0,'2027-01-02 11:41:42.837386','2027-01-02 11:41:42.972997',NULL,'{"checkpoint_seconds":0.014523317000566749}');
INSERT INTO "tasks" VALUES(2,'second',-1,'failed',1,0,'Cell 2: FileNotFoundError: [Errno 2] No such file or directory: ''extra.txt''','default_pool',0,'2027-01-02 11:41:42.972997','2027-01-02 11:41:43.040307',NULL,'{"failure":{"message":"FileNotFoundError: [Errno 2] No such file or directory: ''extra.txt''","traceback":"FileNotFoundError                         Traceback (most recent call last)\nCell In[2], line 1\n----> 1 total = sum(rows) + int(open(\"extra.txt\").read())\n\nFileNotFoundError: [Errno 2] No such file or directory: ''extra.txt''","cell":2},"checkpoint_seconds":0.0020772299994860077}');
CREATE TABLE tokens (
	digest TEXT NOT NULL, 
	username TEXT NOT NULL, 
	is_login BOOLEAN NOT NULL, 
	label TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME, 
	CONSTRAINT pk_tokens PRIMARY KEY (digest), 
	CONSTRAINT fk_tokens_username FOREIGN KEY(username) REFERENCES users (username) ON DELETE CASCADE
);
CREATE TABLE users (
	username TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	name TEXT NOT NULL, 
	email TEXT NOT NULL, 
	CONSTRAINT pk_users PRIMARY KEY (username)
);
INSERT INTO "users" VALUES('analyst','Op','$argon2id$v=19$m=65536,t=3,p=4$QwGG9j8AOSGKu8AAUgHdNg$e5yn+vvqQM+w4CHeCpINI+pBmpJ7oDskqVnAl7DR/jU','','');
CREATE TABLE variables (
	"key" TEXT NOT NULL, 
	encrypted_value TEXT NOT NULL, 
	description TEXT, 
	CONSTRAINT pk_variables PRIMARY KEY ("key")
);
INSERT INTO "variables" VALUES('api_token','gAAAAABrOOJzZc1BASEliiDCT1G0EoOlvQH1oMwPiUZySskMNrcwoesJP7QA2Ha_KHOdry0C3P9kGhudvY07iGeW4U3FaY0qNg==',NULL);
CREATE TABLE versions (
	version TEXT NOT NULL, 
	source TEXT NOT NULL, 
	spec TEXT NOT NULL, 
	CONSTRAINT pk_versions PRIMARY KEY (version), 
	CONSTRAINT fk_versions_source FOREIGN KEY(source) REFERENCES sources (digest)
);
INSERT INTO "versions" VALUES('062f36cc8f1dc2d193ade7f4','09605254ce424fe60af83ef0','{"dag_id":"report","file":"dags/report.ipynb","source_file":"dags/report.ipynb","kind":"notebook","tasks":[{"task_id":"first","operator":"NotebookTask","retry_delay":10,"notebook":"","cells":[0],"fingerprint":"22bac009bf331292"},{"task_id":"second","operator":"NotebookTask","upstream":["first"],"retry_delay":10,"notebook":"","cells":[1],"fingerprint":"7b82ce87c933d72e"}],"schedule":{},"max_active_runs":1,"options":{"kernel":"python3"}}');
INSERT INTO "versions" VALUES('e9c7e3a73de500ad6f1889bd','5b28aaabd21f2ff602660b07','{"dag_id":"etl","file":"dags/etl.py","source_file":"dags/etl.py","tasks":[{"task_id":"extract","operator":"@task","retry_delay":300.0,"retry_backoff":1.0},{"task_id":"load","operator":"@task","upstream":["extract"],"retry_delay":300.0,"retry_backoff":1.0}],"schedule":{"ticks":{"type":"Cron","expressions":["0 0 * * *"]},"text":"@daily"},"imports":["datetime","nbflow"]}');
CREATE TABLE xcoms (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_xcoms PRIMARY KEY (run, task_id, map_index, "key"), 
	CONSTRAINT fk_xcoms_run FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "xcoms" VALUES(1,'extract',-1,'return_value','{"json":"{\"day\": \"2026-01-31\", \"rows\": [1, 2]}","file":"runs/1/values/7e570c7f3713dfca.pickle","preview":{"type":"dict","text":"{''day'': datetime.date(2026, 1, 31), ''rows'': (1, 2)}"},"length":2}','2027-01-02 11:41:42.169299');
INSERT INTO "xcoms" VALUES(2,'first',-1,'rows','{"json":"[1, 2]","length":2}','2027-01-02 11:41:42.972997');
CREATE INDEX ix_remote_jobs_session ON remote_jobs (session);
CREATE INDEX ix_remote_jobs_run ON remote_jobs (run);
CREATE INDEX ix_asset_events_asset_id ON asset_events (asset, id);
CREATE INDEX ix_runs_version ON runs (version);
CREATE INDEX ix_runs_dag_id_id ON runs (dag_id, id);
CREATE INDEX ix_runs_state_dag_id_dated ON runs (state, dag_id, dated);
CREATE INDEX ix_runs_dag_id_dated ON runs (dag_id, dated);
CREATE INDEX ix_runs_owner ON runs (owner);
CREATE INDEX ix_runs_ended_at ON runs (ended_at);
CREATE INDEX ix_runs_dated ON runs (dated);
CREATE INDEX ix_runs_started_at ON runs (started_at);
CREATE INDEX ix_runs_dag_id_started_at ON runs (dag_id, started_at);
CREATE INDEX ix_runs_dag_id_ended_at ON runs (dag_id, ended_at);
CREATE INDEX ix_tasks_run ON tasks (run);
CREATE INDEX ix_dags_version ON dags (version);
CREATE INDEX ix_versions_with_assets ON versions (version) WHERE (spec LIKE '%"assets"%' OR spec LIKE '%"outlets"%');
CREATE INDEX ix_files_with_errors ON files (file) WHERE (errors != '[]' OR clashes != '[]');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
