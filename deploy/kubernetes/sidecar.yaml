# weir in its client's pod, on Kubernetes 1.29 or later. The client connects to 127.0.0.1:8124.
# The pod belongs to a StatefulSet because the journal needs a volume that outlives it.
#
#   kubectl create secret generic weir --from-literal=WEIR_PASSWORD=... \
#     --from-literal=WEIR_ADMIN_TOKEN=... --from-literal=REDIS_URL=redis://redis:6379
#   kubectl apply -f deploy/kubernetes/sidecar.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-sidecar
data:
  weir.toml: |
    data_dir = "/var/lib/weir/data"

    [listen]
    http = "127.0.0.1:8124"
    native = "127.0.0.1:9001"
    admin = "0.0.0.0:9364"

    [clickhouse]
    user = "weir"
    replicas = [
      { http = "http://clickhouse-0.clickhouse:8123", native = "tcp://clickhouse-0.clickhouse:9000" },
      { http = "http://clickhouse-1.clickhouse:8123", native = "tcp://clickhouse-1.clickhouse:9000" },
      { http = "http://clickhouse-2.clickhouse:8123", native = "tcp://clickhouse-2.clickhouse:9000" },
    ]

    # Instances that write one table must share a Redis.
    [redis]
    url = "${REDIS_URL}"

    [tables."default.events"]
    key = ["settle_ms", "id", "rev"]
    time = "settle_ms"
---
apiVersion: v1
kind: Service
metadata:
  name: producer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: producer}
  ports:
    - {name: admin, port: 9364}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: producer
spec:
  serviceName: producer
  replicas: 2
  podManagementPolicy: Parallel
  # A journal that could not be drained outlives its pod, and is delivered when the pod returns.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {app.kubernetes.io/name: producer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: producer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9364"}
    spec:
      # The flush, its last request of 30 s, and then weir's own 25 s.
      terminationGracePeriodSeconds: 330
      enableServiceLinks: false
      securityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: producer
          image: your-producer:1.0
          env:
            - {name: CLICKHOUSE_URL, value: "http://127.0.0.1:8124"}
      initContainers:
        - name: weir
          image: weir:0.1.0
          # This makes it a sidecar, which is ready before its client starts and stops after it.
          restartPolicy: Always
          args: [serve, --config, /etc/weir/weir.toml, --log-format, json]
          envFrom:
            - secretRef: {name: weir}
          ports:
            - {name: admin, containerPort: 9364}
          # A long journal takes time to recover, and weir listens only after that.
          startupProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The backlog drains. SIGTERM delivers what the client sends until it has stopped.
            preStop:
              exec:
                command: [weir, flush, --config, /etc/weir/weir.toml, --wait, "240"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/weir}
            - {name: weir-config, mountPath: /etc/weir, readOnly: true}
      volumes:
        - name: weir-config
          configMap: {name: weir-sidecar}
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # Above the sum of the tables' journal_quota, which is 4 GiB each by default.
          requests: {storage: 10Gi}
