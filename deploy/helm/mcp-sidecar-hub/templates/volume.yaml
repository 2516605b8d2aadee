{{- if not (or .Values.database.existingSecret .Values.volume.existingClaim) }}
{{- $units := dict "Mi" 1 "Gi" 1024 "Ti" 1048576 }}
{{- $mebibytes := list }}
{{- range list .Values.volume.size (trimSuffix "B" .Values.retentionSize) }}
{{- if regexMatch "^[0-9]+[MGT]i$" . }}
{{- $mebibytes = append $mebibytes (mul (regexFind "^[0-9]+" .) (get $units (regexFind ".i$" .))) }}
{{- end }}
{{- end }}
{{- if and (eq (len $mebibytes) 2) (le (first $mebibytes) (last $mebibytes)) }}
{{- fail "The volume would fill up before the hub removes anything: set retentionSize to three quarters of volume.size." }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "hub.metadata" (list . (include "hub.name" .)) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.volume.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.volume.size | quote }}
{{- end }}
