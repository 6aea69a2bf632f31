"""Names that isotune's parts, and its users, must spell alike."""

GROUP = "isotune.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "TuningRun"
PLURAL = "tuningruns"

RUN_LABEL = f"{GROUP}/run"
RUN_UID_LABEL = f"{GROUP}/run-uid"
BUILDER_LABEL = f"{GROUP}/builder"
REVISION_ANNOTATION = f"{GROUP}/revision"

GPU_RESOURCE = "nvidia.com/gpu"
TOKEN_AUDIENCE = "isotune"
KEY_HEADER = "X-Isotune-Key"
BUILDER_PORT = 8083
RESULTS_PORT_NAME = "results"

LEDGER_VARIABLE = "ISOTUNE_LEDGER"
TOKEN_FILE_VARIABLE = "ISOTUNE_TOKEN_FILE"
NODE_VARIABLE = "ISOTUNE_NODE"
MODEL_BY_LABEL_VARIABLE = "ISOTUNE_MODEL_BY_LABEL"
CORES_VARIABLE = "ISOTUNE_REQUESTED_CORES"
"""Set in a pod that has a CPU request and no limit."""
FEWEST_CORES = 2
"""Such a pod builds on at least this many."""
CACHE_VARIABLE = "ISOTUNE_BUILD_CACHE"
"""The build cache's folder. If it is empty, nothing is kept from run to run."""
CACHE_SIZE_VARIABLE = "ISOTUNE_BUILD_CACHE_MIB"
