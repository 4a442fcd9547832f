# One release serves the nodes of one vendor: nvidia, amd or intel.
vendor: nvidia

image:
  # Where you pushed what scripts/image built. There is no published image.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The default is the label that the vendor's operator gives its nodes.
nodeSelector: {}
# Beside those of the vendor's taint, and of a cordoned node.
tolerations: []
# nvidia, unless NVIDIA's runtime is the nodes' default.
runtimeClassName: ""
priorityClassName: ""
# The ids of the groups that own /dev/kfd and /dev/dri on the nodes, usually render and video.
deviceGroups: []
# More variables for every container of accelkit, each with a name and a value.
env: []

acceptance:
  # A new name starts one Job on each node. It is the results' job.
  round: ""
  # The default is every node that nodeSelector matches.
  nodes: []
  # The cards that a node must have. It is never taken from the node, which may have lost one.
  gpus: 0
  # What a Job asks the device plugin for. The defaults are the vendor's resource, and `gpus`.
  resource: ""
  resourceCount: 0
  duration: 30m
  # This includes the wait for the node's GPUs.
  deadlineSeconds: 7200
  # More flags for `accelkit burn`.
  args: []
  resources: {}

monitor:
  enabled: true
  interval: 15s
  port: 9400
  # For NVIDIA under MIG, or where the runtime ignores NVIDIA_VISIBLE_DEVICES in other containers.
  privileged: false
  # Older releases of Intel's plugin call it gpu.intel.com/i915_monitoring or xe_monitoring.
  intelResource: gpu.intel.com/monitoring
  resources:
    requests: {cpu: 10m, memory: 128Mi}
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}

# node-problem-detector, with `accelkit check` as its one plugin. It sees the GPUs as `monitor` does.
detector:
  enabled: false
  image: registry.k8s.io/node-problem-detector/node-problem-detector:v1.36.0
  # The node's condition: True if the check fails, and Unknown if it is inconclusive.
  condition: GPUProblem
  interval: 2m
  # What `accelkit check --learn` printed. Give it with --set-file.
  spec: ""
  resources:
    requests: {cpu: 10m, memory: 128Mi}
