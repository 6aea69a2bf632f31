"""Names that isotune's parts, and its users, must spell alike."""

GROUP = "isotune.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "TuningRun"
PLURAL = "tuningruns"

RUN_LABEL = f"{GROUP}/run"
RUN_UID_LABEL = f"{GROUP}/run-uid"
REVISION_ANNOTATION = f"{GROUP}/revision"

GPU_RESOURCE = "nvidia.com/gpu"
TOKEN_AUDIENCE = "isotune"
KEY_HEADER = "X-Isotune-Key"
RESULTS_PORT_NAME = "results"

LEDGER_VARIABLE = "ISOTUNE_LEDGER"
TOKEN_FILE_VARIABLE = "ISOTUNE_TOKEN_FILE"
NODE_VARIABLE = "ISOTUNE_NODE"
MODEL_BY_LABEL_VARIABLE = "ISOTUNE_MODEL_BY_LABEL"
CORES_VARIABLE = "ISOTUNE_REQUESTED_CORES"
"""Set in a pod that has a CPU request and no limit."""
