apiVersion: v2
name: accelkit
description: Acceptance tests and monitoring for NVIDIA, AMD and Intel GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
