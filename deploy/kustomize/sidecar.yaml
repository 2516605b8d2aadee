# Everything that the sidecar adds to a workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weather
spec:
  template:
    metadata:
      annotations:
        # Else the cluster autoscaler would keep the node for the sake of the store's emptyDir.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: mcp-sidecar-store
    spec:
      # 25 s to drain, 30 s for the server's own shutdown, 5 s for the sidecar to flush.
      terminationGracePeriodSeconds: 60
      containers:
        - name: server
          ports:
            # The name that the Service targets moves to the sidecar, so old and new pods both stay reachable.
            # Behind Istio before 1.28.5, or AWS's load balancer controller before 2.13.4, target 19463 by number.
            - name: mcp-upstream
              containerPort: 8000
          # Keeps SIGTERM from the server while the sidecar drains.
          lifecycle:
            preStop:
              sleep:
                seconds: 25
      initContainers:
        - name: mcp-sidecar
          image: registry.example.com/mcp-sidecar
          restartPolicy: Always
          args: [run]
          env:
            - {name: MCP_SIDECAR_NAME, value: weather}
            - {name: MCP_SIDECAR_UPSTREAM, value: "127.0.0.1:8000"}
            # The server is reached as its Service reached it. Remove this if it listens only on 127.0.0.1.
            - name: MCP_SIDECAR_UPSTREAM_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: MCP_SIDECAR_RELEASE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['pod-template-hash']"}
            - {name: MCP_SIDECAR_LISTEN, value: "0.0.0.0:19463"}
            - {name: MCP_SIDECAR_ADMIN, value: "0.0.0.0:19464"}
            - {name: MCP_SIDECAR_CONSOLE, value: "127.0.0.1:19465"}
            - {name: MCP_SIDECAR_DRAIN_TIMEOUT, value: 25s}
            - name: MCP_SIDECAR_KEY
              valueFrom:
                secretKeyRef: {name: mcp-sidecar, key: key}
            - name: MCP_SIDECAR_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: mcp-sidecar, key: console-token}
            # The dashboards filter exported events by their namespace.
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: "k8s.namespace.name=$(POD_NAMESPACE)"}
          ports:
            - {name: mcp, containerPort: 19463}
            - {name: mcp-admin, containerPort: 19464}
          # The server starts only once this probe passes, so it must not look at the server.
          startupProbe:
            httpGet: {path: /healthz, port: mcp-admin}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: mcp-admin}
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: mcp-admin}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          # SIGTERM reaches a native sidecar only after the server has exited, too late to drain.
          lifecycle:
            preStop:
              exec:
                command: [mcp-sidecar, drain]
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: mcp-sidecar-store, mountPath: /var/lib/mcp-sidecar}
      volumes:
        - name: mcp-sidecar-store
          emptyDir: {}
