# Where `make images` put REGISTRY/isotune-operator:TAG and REGISTRY/isotune-runner:TAG.
images:
  registry: localhost
  # Empty means the chart's appVersion.
  tag: ""
  # For the operator and the runners.
  pullPolicy: IfNotPresent

# Labels for every object of the release.
commonLabels: {}

# The operator's pod.
operator:
  # More than one needs PostgreSQL. Each serves the ledger, and one reconciles.
  replicas: 1
  # A whole reference, in place of the one made from `images`.
  image: ""
  imagePullSecrets: []
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 1Gi
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # As in a pod, such as for a database's CA.
  env: []
  volumes: []
  volumeMounts: []
  # Where the cluster assigns IDs itself, set the three of them to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault

# The operator's.
serviceAccount:
  annotations: {}
  labels: {}

# Defaults for every run's `spec.runner`, under the same names.
runner:
  # A whole reference, in place of the one made from `images`.
  image: ""
  # These Secrets must exist in each namespace that holds runs.
  imagePullSecrets: []
  # With no CPU limit, a runner has a builder for each core that it requests, and at least two.
  resources:
    requests:
      cpu: 2
      memory: 4Gi
  nodeSelector: {}
  affinity: {}
  tolerations: []
  runtimeClassName: ""
  priorityClassName: ""
  labels: {}
  annotations: {}
  env: []
  # runAsUser, runAsGroup and fsGroup.
  securityContext: {}
  # It must exist in each namespace that holds runs.
  serviceAccountName: ""

# The ServiceAccounts that a run may name for its runners, in its own namespace.
allowedServiceAccounts: []

# Who may reach the results port, through the API server. A caller also needs the run's key.
results:
  subjects:
    - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

# How runners get their GPU: devicePlugin, or dra for Dynamic Resource Allocation.
gpuAllocation: devicePlugin

# With dra: the DeviceClass, of NVIDIA's driver, from which each runner claims one whole GPU.
gpuDeviceClass: gpu.nvidia.com

# With devicePlugin: the resource of which a GPU run's pod asks for one.
# It must stand for a whole GPU.
gpuResource: nvidia.com/gpu

# How long a deleted run's trials stay in the ledger, in h, m and s.
retention: 168h

# How much the runs of one namespace may store in the ledger. Empty means no limit.
namespaceQuota: 2Gi

database:
  # A Secret in the release's namespace that holds a postgresql:// URL. The ledger is then kept
  # there, and needs no volume.
  urlSecret:
    name: ""
    key: uri

# The volume that otherwise holds the ledger, in SQLite. It outlives `helm uninstall`.
persistence:
  size: 10Gi
  # null means the cluster's default class, and "" means no class.
  storageClassName: null
  # A claim of your own, in the release's namespace. The chart then makes none.
  existingClaim: ""
  annotations: {}
  labels: {}

# Copies of the SQLite ledger, on a volume of their own.
backup:
  # As in a CronJob, such as "0 3 * * *". Empty means none.
  schedule: ""
  keep: 7
  size: 20Gi
  # A claim of your own, in the release's namespace. The chart then makes none.
  existingClaim: ""

# The namespaces whose runs the operator serves, with a Role in each. Empty means all.
namespaces: []

# Lets only runners reach the ledger's port.
networkPolicy:
  enabled: false
  # Peers, as in a NetworkPolicy's `from`. Empty means anyone.
  metricsFrom: []
  # Must cover the API server's addresses, since results travel through its proxy.
  resultsFrom: []

# A ConfigMap with the dashboards Runs, Devices and Operator, for Grafana's sidecar to load.
dashboards:
  enabled: true
  # Empty means the release's. Give Grafana's, if its sidecar looks only there.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
  # Empty means Prometheus's own. Keep it to a minute or less, as the alerts assume.
  interval: ""
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}

crds:
  # The CRD upgrades with the chart and outlives `helm uninstall`.
  install: true
