"""Amazon S3, and any store that speaks its API, through boto3."""
