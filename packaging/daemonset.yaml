# Runs fp-profile on every node. docs/fleets.md explains it.
# It does not talk to the API server, so it has no role and no token.
apiVersion: v1
kind: Namespace
metadata:
  name: fp-profile
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fp-profile
  namespace: fp-profile
data:
  config.toml: |
    repair = true
    # Every address of the pod, whether it has IPv4, IPv6 or both.
    listen = "[::]:9473"

    #[otlp]
    #url = "http://otel-collector.observability:4318"

    #[push]
    #url = "http://pyroscope.observability:4040"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fp-profile
  namespace: fp-profile
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fp-profile
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fp-profile
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: fp-profile
          # Push the image to your registry, and name it here.
          image: localhost/fp-profile:0.3.0
          args: [daemon]
          env:
            - name: FP_PROFILE_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Also add SYS_ADMIN if the nodes have kernel.perf_event_paranoid above 2, as Debian does.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK]
            # Use Unconfined with a CRI-O from before 2026, whose profile refuses perf events.
            seccompProfile:
              type: RuntimeDefault
            # By default these two refuse reading the node's processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              cpu: 500m
              memory: 512Mi
          ports:
            - name: metrics
              containerPort: 9473
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
          # Unlike /healthz this passes on a full disk, where a restart would lose the waiting windows.
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 30
            failureThreshold: 10
          volumeMounts:
            - name: config
              mountPath: /etc/fp-profile
              readOnly: true
            - name: store
              mountPath: /var/lib/fp-profile
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: fp-profile
        - name: store
          hostPath:
            path: /var/lib/fp-profile
            type: DirectoryOrCreate
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
