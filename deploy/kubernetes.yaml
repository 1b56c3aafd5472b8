# Two balancers and three shard nodes. docs/cluster-operations.md says what to set up first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: caligo
data:
  DATA: s3://BUCKET/caligo
  ETCD: https://etcd-0.example.org:2379,https://etcd-1.example.org:2379,https://etcd-2.example.org:2379
  AWS_REGION: us-east-1
---
apiVersion: v1
kind: Service
metadata:
  name: caligo
spec:
  selector: {app: caligo, role: balancer}
  ports:
    - {name: caligo, port: 7461, targetPort: caligo}
---
# While shards move, nothing is served, so only one node may be drained at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: caligo
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: caligo}
---
# They take turns at the shards. Two are for availability.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: caligo-balancer
spec:
  replicas: 2
  selector:
    matchLabels: {app: caligo, role: balancer}
  template:
    metadata:
      labels: {app: caligo, role: balancer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: caligo, role: balancer}
      containers:
        - name: caligo
          image: caligo:0.1.0
          args:
            - serve
            - cluster
            - --role=balancer
            - --data=$(DATA)
            - --etcd=$(ETCD)
            - --etcd-ca=/secrets/etcd-ca.pem
            - --etcd-cert=/secrets/etcd-cert.pem
            - --etcd-key=/secrets/etcd-key.pem
            - --key-file=/secrets/node.key
            - --listen=0.0.0.0:7461
            - --advertise=$(POD_IP)
            - --metrics=0.0.0.0:7462
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - configMapRef: {name: caligo}
            - secretRef: {name: caligo-s3}
          ports:
            - {name: caligo, containerPort: 7461}
            - {name: metrics, containerPort: 7462}
          # There is no liveness probe: a restart mends neither etcd nor S3, and empties the memory.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
          resources:
            requests: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: caligo-node, defaultMode: 0440}
---
# Give each the memory for the shards of a failed neighbour too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: caligo-shard
spec:
  replicas: 3
  selector:
    matchLabels: {app: caligo, role: shard}
  template:
    metadata:
      labels: {app: caligo, role: shard}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: caligo, role: shard}
      containers:
        - name: caligo
          image: caligo:0.1.0
          args:
            - serve
            - cluster
            - --role=shard
            - --data=$(DATA)
            - --etcd=$(ETCD)
            - --etcd-ca=/secrets/etcd-ca.pem
            - --etcd-cert=/secrets/etcd-cert.pem
            - --etcd-key=/secrets/etcd-key.pem
            - --key-file=/secrets/node.key
            - --listen=0.0.0.0:7461
            - --advertise=$(POD_IP)
            - --metrics=0.0.0.0:7462
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - configMapRef: {name: caligo}
            - secretRef: {name: caligo-s3}
          ports:
            - {name: caligo, containerPort: 7461}
            - {name: metrics, containerPort: 7462}
          # There is no liveness probe: a restart mends neither etcd nor S3, and empties the memory.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: caligo-node, defaultMode: 0440}
