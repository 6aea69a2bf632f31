# Every night, this tunes a kernel in the cluster, and fails if it is slower than the run `baseline`.
# gate-changes-in-ci.md says how to set it up.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 21600
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: gate
              image: registry.example.com/team/isotune-operator:0.1.0
              command:
                - sh
                - -ec
                - |
                  here=$(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)
                  isotune submit /run-files/run.yaml -n "$here" --watch -o json > /tmp/run.json
                  run=$(python -c 'import json; print(json.load(open("/tmp/run.json"))["metadata"]["name"])')
                  isotune compare baseline "$run" -n "$here" --fail-if-slower 5%
              env:
                - {name: KUBECONFIG, value: /kube/config}
              resources:
                requests: {cpu: 50m, memory: 256Mi}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: run-files, mountPath: /run-files}
                - {name: kube, mountPath: /kube}
          volumes:
            - {name: run-files, configMap: {name: nightly-run}}
            - {name: kube, configMap: {name: nightly-kubeconfig}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly-kubeconfig
data:
  config: |
    current-context: here
    contexts: [{name: here, context: {cluster: here, user: pod}}]
    clusters:
      - name: here
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
  - {apiGroups: [isotune.dev], resources: [tuningruns], verbs: [create, get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
  - {kind: ServiceAccount, name: nightly}
