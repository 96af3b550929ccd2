# A whole team's setup on one machine. docs/deployment.md shows how to make its .env file.
name: nbflow

x-storage-keys: &storage-keys
  AWS_ACCESS_KEY_ID: nbflow
  AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?Set it in .env}

x-nbflow: &nbflow
  build: .
  environment:
    <<: *storage-keys
    AWS_ENDPOINT_URL: http://storage:8333
    AWS_DEFAULT_REGION: us-east-1
    NBFLOW_EXECUTOR: celery
    NBFLOW_DATABASE_URL: postgresql://nbflow:${POSTGRES_PASSWORD:?Set it in .env}@postgres/nbflow
    NBFLOW_BROKER_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis:6379/0
    NBFLOW_STORAGE_URL: s3://nbflow
    NBFLOW_FERNET_KEY: ${FERNET_KEY:?Set it in .env}
  volumes:
    - ./dags:/project/dags:ro
    - ./notebooks:/project/notebooks:ro
    - output:/project/output # The example DAGs pass files through it.
  restart: unless-stopped
  depends_on:
    prepare: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: nbflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, nbflow]
      interval: 2s
      retries: 60
    restart: unless-stopped

  # It needs no volume: the scheduler sends again what the broker loses.
  redis:
    image: redis:7
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?Set it in .env}
    user: redis
    command: [sh, -c, 'echo "requirepass $$REDIS_PASSWORD" > redis.conf; exec redis-server redis.conf']
    restart: unless-stopped

  storage:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -s3, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0]
    environment: *storage-keys
    volumes:
      - storage:/data
    healthcheck:
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8333/status"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  prepare:
    <<: *nbflow
    command:
      - sh
      - -ec
      - |
        nbflow db migrate
        python -c 'import s3fs; s3fs.S3FileSystem().makedirs("nbflow", exist_ok=True)'
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      storage: { condition: service_healthy }

  scheduler:
    <<: *nbflow
    command: [nbflow, scheduler]

  webserver:
    <<: *nbflow
    command: [nbflow, webserver, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *nbflow
    command: [nbflow, celery, worker, --concurrency, "4"]
    stop_grace_period: 10m # Running tasks finish first.
    deploy:
      replicas: 2

volumes:
  output:
  postgres:
  storage:
