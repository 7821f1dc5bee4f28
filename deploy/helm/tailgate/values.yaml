# The image that you built from deploy/Dockerfile and pushed.
image: ""
imagePullSecrets: []

# A Secret whose keys become environment variables: TAILGATE_TOKEN, TAILGATE_INGEST_TOKEN, the
# addresses of alerts, and AWS_* for a lake.
envSecret: ""
# A Secret with the key access.toml: named tokens, and OpenID Connect.
accessSecret: ""

publicUrl: ""
timezone: UTC
extraArgs: []

# The text of the budgets file. A change applies without a restart.
budgets: ""

# One node
storage:
  size: 30Gi
  className: ""
resources:
  requests: {cpu: "1", memory: 2Gi}
  limits: {memory: 4Gi}

# With a url, the cluster's roles run in place of one node.
lake:
  url: ""
  # A Secret with ca.crt, tls.crt and tls.key for Dask, whose certificate serves both ends.
  tlsSecret: ""
  roles:
    receive:
      replicas: 2
      resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 1Gi}}
    worker:
      replicas: 2
      resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 3Gi}}
    dashboard:
      replicas: 1
      resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 4Gi}}
    attribute:
      resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}
    scheduler:
      resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
