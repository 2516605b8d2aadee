// Package definitions pins the API types from which ../setup.sh generates the CustomResourceDefinitions,
// with controller-gen, as their own projects do.
package definitions

import (
	_ "github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	_ "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
)
