# In this folder:
#   distscore cluster certificates certificates
#   DISTSCORE_USER=$(id -u) docker compose up --detach --scale worker=4
# No port is published.
x-common: &common
  image: distscore:0.2.0
  user: ${DISTSCORE_USER:?Set it to the id of the user, not root, who owns ./certificates}
  init: true
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-credentials: &credentials  # taken from the shell
  - AWS_ACCESS_KEY_ID
  - AWS_SECRET_ACCESS_KEY
  - AWS_SESSION_TOKEN
  - AWS_DEFAULT_REGION
  - AWS_ENDPOINT_URL

services:
  distscore-scheduler:
    <<: *common
    build: {context: ../.., dockerfile: deploy/containers/Dockerfile}
    command: [cluster, scheduler, /config/cluster.toml]
    volumes:
      - ./cluster.toml:/config/cluster.toml:ro
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/scheduler.pem:/certificates/scheduler.pem:ro
      - ./certificates/scheduler.key:/certificates/scheduler.key:ro

  worker:
    <<: *common
    command: [cluster, worker, /config/cluster.toml]
    depends_on: [distscore-scheduler]
    environment: *credentials
    volumes:
      - ./cluster.toml:/config/cluster.toml:ro
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/worker.pem:/certificates/worker.pem:ro
      - ./certificates/worker.key:/certificates/worker.key:ro

  driver:
    <<: *common
    # A driver that failed or was killed starts again and resumes, but not after bad input (2) or a cancel (130).
    entrypoint: [sh, -c, 'distscore "$$@"; case $$? in 0|2|130) ;; *) sleep 20; exit 1;; esac', driver]
    command: [run, /config/job.toml, --cluster, /config/cluster.toml]
    restart: on-failure:20
    depends_on: [distscore-scheduler]
    environment: *credentials
    volumes:
      - ./cluster.toml:/config/cluster.toml:ro
      - ./job.toml:/config/job.toml:ro
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/client.pem:/certificates/client.pem:ro
      - ./certificates/client.key:/certificates/client.key:ro
