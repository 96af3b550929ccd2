"""The rows of the import table for outside systems."""

from nbflow.airflow.paths import core, provider

_SQL_CHECKS = (
    "SQLCheckOperator SQLValueCheckOperator SQLIntervalCheckOperator SQLThresholdCheckOperator"
    " SQLColumnCheckOperator SQLTableCheckOperator"
)
_SQL = (
    provider(
        "common.sql",
        "hooks.sql",
        "operators.sql.hook",
        "DbApiHook fetch_all_handler fetch_one_handler return_single_query_results",
        old="dbapi dbapi_hook",
    ),
    core(
        "providers.common.sql.hooks.handlers",
        "operators.sql.hook",
        "fetch_all_handler fetch_one_handler return_single_query_results",
    ),
    provider(
        "common.sql",
        "operators.sql",
        "operators.sql.operators",
        "BaseSQLOperator SQLExecuteQueryOperator BranchSQLOperator",
    ),
    provider("common.sql", "operators.sql", "operators.sql.checks", _SQL_CHECKS),
    provider(
        "common.sql", "operators.generic_transfer", "operators.sql.transfer", "GenericTransfer"
    ),
    provider("common.sql", "sensors.sql", "operators.sql.operators", "SqlSensor"),
    core(
        "operators.sql_branch_operator",
        "operators.sql.operators",
        "BranchSqlOperator=BranchSQLOperator",
    ),
    core(
        "operators.check_operator",
        "operators.sql.checks",
        "CheckOperator=SQLCheckOperator ValueCheckOperator=SQLValueCheckOperator"
        " IntervalCheckOperator=SQLIntervalCheckOperator"
        " ThresholdCheckOperator=SQLThresholdCheckOperator",
    ),
    *(
        row
        for system, name in {"postgres": "Postgres", "mysql": "MySql", "sqlite": "Sqlite"}.items()
        for row in (
            provider(system, f"hooks.{system}", f"operators.sql.{system}", f"{name}Hook"),
            provider(system, f"operators.{system}", "operators.sql.operators", f"{name}Operator"),
        )
    ),
)

_S3 = (
    provider(
        "amazon.aws",
        "hooks.base_aws",
        "operators.s3.session",
        "AwsBaseHook AwsGenericHook=AwsBaseHook AwsHook=AwsBaseHook",
        old="aws_hook",
    ),
    provider("amazon.aws", "hooks.s3", "operators.s3.hook", "S3Hook", old="S3_hook"),
    *(
        provider("amazon.aws", f"operators.{module}", "operators.s3.operators", names)
        for own_module, names in {
            "s3_bucket": "S3CreateBucketOperator S3DeleteBucketOperator",
            "s3_copy_object": "S3CopyObjectOperator",
            "s3_delete_objects": "S3DeleteObjectsOperator",
            "s3_list": "S3ListOperator",
            "s3_list_prefixes": "S3ListPrefixesOperator",
            "s3": "S3CreateObjectOperator S3ReadObjectOperator",
        }.items()
        for module in sorted({"s3", own_module})
    ),
    provider("amazon.aws", "sensors.s3", "operators.s3.operators", "S3KeySensor"),
    provider("amazon.aws", "sensors.s3_key", "operators.s3.operators", "S3KeySensor"),
    *(
        provider("amazon.aws", module, "operators.s3.transfers", name)
        for module, name in {
            "operators.s3": "S3FileTransformOperator",
            "operators.s3_file_transform": "S3FileTransformOperator",
            "transfers.local_to_s3": "LocalFilesystemToS3Operator",
            "transfers.s3_to_sftp": "S3ToSFTPOperator",
            "transfers.s3_to_sql": "S3ToSqlOperator",
            "transfers.sftp_to_s3": "SFTPToS3Operator",
        }.items()
    ),
    provider("amazon.aws", "transfers.sql_to_s3", "operators.s3.sql_to_s3", "SqlToS3Operator"),
)

_REMOTE = (
    provider("http", "hooks.http", "operators.http", "HttpHook"),
    provider("http", "operators.http", "operators.http", "HttpOperator SimpleHttpOperator"),
    provider("http", "sensors.http", "operators.http", "HttpSensor"),
    provider("ssh", "hooks.ssh", "operators.ssh", "SSHHook"),
    provider("ssh", "operators.ssh", "operators.ssh", "SSHOperator"),
    provider("sftp", "hooks.sftp", "operators.sftp", "SFTPHook SFTPOperation"),
    provider("sftp", "operators.sftp", "operators.sftp", "SFTPOperator SFTPOperation"),
    provider("sftp", "sensors.sftp", "operators.sftp", "SFTPSensor"),
)

_MESSAGES = (
    provider("smtp", "hooks.smtp", "operators.email", "SmtpHook"),
    provider(
        "smtp", "operators.smtp", "operators.email", "EmailOperator", old="email email_operator"
    ),
    core("utils.email", "operators.email", "send_email send_email_smtp=send_email"),
    core(
        "providers.smtp.notifications.smtp",
        "operators.email",
        "SmtpNotifier send_smtp_notification",
    ),
    provider("slack", "hooks.slack", "operators.slack.hooks", "SlackHook"),
    provider("slack", "hooks.slack_webhook", "operators.slack.hooks", "SlackWebhookHook"),
    provider(
        "slack",
        "operators.slack",
        "operators.slack.operators",
        "SlackAPIOperator SlackAPIPostOperator SlackAPIFileOperator",
    ),
    provider(
        "slack", "operators.slack_webhook", "operators.slack.operators", "SlackWebhookOperator"
    ),
    core(
        "providers.slack.notifications.slack providers.slack.notifications.slack_notifier",
        "operators.slack.operators",
        "SlackNotifier send_slack_notification",
    ),
    core(
        "providers.slack.notifications.slack_webhook",
        "operators.slack.operators",
        "SlackWebhookNotifier send_slack_webhook_notification",
    ),
)

_WAREHOUSES = (
    provider("apache.spark", "hooks.spark_submit", "operators.spark", "SparkSubmitHook"),
    provider("apache.spark", "operators.spark_submit", "operators.spark", "SparkSubmitOperator"),
    provider(
        "apache.hive",
        "hooks.hive",
        "operators.hive",
        "HiveCliHook HiveServer2Hook",
        old="hive_hooks",
    ),
    provider("apache.hive", "operators.hive", "operators.hive", "HiveOperator"),
    provider("google.cloud", "hooks.bigquery", "operators.bigquery.hook", "BigQueryHook"),
    provider(
        "google.cloud",
        "operators.bigquery",
        "operators.bigquery.operators",
        "BigQueryInsertJobOperator BigQueryExecuteQueryOperator BigQueryOperator"
        " BigQueryCheckOperator BigQueryValueCheckOperator BigQueryIntervalCheckOperator"
        " BigQueryColumnCheckOperator BigQueryTableCheckOperator",
        old="bigquery_check_operator",
    ),
    provider(
        "google.cloud",
        "sensors.bigquery",
        "operators.bigquery.operators",
        "BigQueryTableExistenceSensor BigQueryTableSensor=BigQueryTableExistenceSensor",
    ),
)

_CONTAINERS = (
    provider("docker", "operators.docker", "operators.docker", "DockerOperator"),
    *(
        provider(
            "cncf.kubernetes",
            f"operators.{module}",
            "operators.kubernetes.operator",
            "KubernetesPodOperator",
        )
        for module in ("pod", "kubernetes_pod")
    ),
    core(
        "providers.cncf.kubernetes.utils.pod_manager",
        "operators.kubernetes.operator",
        "OnFinishAction",
    ),
    core(
        "providers.cncf.kubernetes.secret kubernetes.secret contrib.kubernetes.secret",
        "operators.kubernetes.secret",
        "Secret",
    ),
)

SYSTEM_ROWS = (*_SQL, *_S3, *_REMOTE, *_MESSAGES, *_WAREHOUSES, *_CONTAINERS)
