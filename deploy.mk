# The image and the Helm release. docs/deploying.md explains the variables.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
# Changed code gets a new tag, or Kubernetes would keep the old pods and nodes their cached image.
SOURCE_SUM = $(shell find Dockerfile pyproject.toml requirements.txt src -type f ! -name '*.pyc' \
	| LC_ALL=C sort | xargs cksum | cksum | cut -d' ' -f1)

ENGINE ?= $(notdir $(firstword $(shell command -v docker || command -v podman || command -v buildah) docker))
REGISTRY ?=
IMAGE_NAME ?= fsmcp
IMAGE_TAG ?= $(VERSION)-$(SOURCE_SUM)
# Podman and Buildah put localhost/ before a bare name and Docker does not. Spelling it out gives one name for all.
REPOSITORY = $(or $(REGISTRY),localhost)/$(IMAGE_NAME)
IMAGE = $(REPOSITORY):$(IMAGE_TAG)
# The second is the chart's default, for those who run helm themselves.
IMAGES = $(sort $(IMAGE) $(REPOSITORY):$(VERSION))

CONTEXT = $(if $(REGISTRY),,$(shell kubectl config current-context 2>/dev/null))
KIND ?= $(patsubst kind-%,%,$(filter kind-%,$(CONTEXT)))
MINIKUBE ?= $(filter minikube,$(CONTEXT))
LOAD = $(strip $(if $(KIND),kind load image-archive --name $(KIND),$(if $(MINIKUBE),minikube image load -p $(MINIKUBE))))

# ARK's release, whatever its name, so that `make install` upgrades it in place and keeps its volume.
ifneq ($(filter install uninstall,$(MAKECMDGOALS)),)
# The search would look in the wrong place if HELM_ARGS names another cluster or namespace.
ifneq ($(filter --kube% --namespace% -n%,$(HELM_ARGS)),)
HELM_RELEASE_NAME ?= filesystem-mcp
endif
ifndef HELM_RELEASE_NAME
HELM_RELEASE_NAME := $(shell scripts/find-release.sh filesystem-mcp $(NAMESPACE))
endif
ifneq ($(words $(HELM_RELEASE_NAME)),1)
$(error Cannot tell which release is meant. Pass HELM_RELEASE_NAME. Found: $(or $(HELM_RELEASE_NAME),none))
endif
endif
WAIT ?= --wait --timeout 5m
RELEASE = $(HELM_RELEASE_NAME) $(if $(NAMESPACE),--namespace $(NAMESPACE))
INSTALLED_REGISTRY = $(shell helm get values $(RELEASE) -o yaml 2>/dev/null | sed -n 's|^  repository: \(.*\)/$(IMAGE_NAME)$$|\1|p')
# Helm 4's server-side apply cannot turn a Deployment with the default strategy, as ARK's has, into Recreate.
CLIENT_SIDE = $(shell helm upgrade --help | grep -q -e --server-side && echo --server-side=false --set clientSideApply=true)

BUILD = $(ENGINE) build $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) $(BUILD_ARGS) $(IMAGES:%=--tag %) .
save = $(if $(filter buildah,$(ENGINE)),buildah push $1 docker-archive:$2:$1,$(ENGINE) save -o $2 $1)

.PHONY: build install uninstall image-test

build: ## Build the image. Push it to REGISTRY, or load it into the current kind or minikube cluster.
	$(BUILD)
	$(if $(REGISTRY),$(ENGINE) push $(IMAGE))
	$(if $(LOAD),set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; for image in $(IMAGES); do \
		$(call save,$$image,$$folder/image.tar); $(LOAD) $$folder/image.tar; rm $$folder/image.tar; done)

install: ## Install or upgrade the Helm release. Without VALUES_FILE, an upgrade keeps the values that it has.
	$(if $(REGISTRY),,$(foreach known,$(filter-out localhost,$(INSTALLED_REGISTRY)),\
		$(error This release pulls its image from $(known). Pass REGISTRY=$(known), or REGISTRY=localhost for a local image)))
	helm upgrade --install $(RELEASE) ./chart $(if $(NAMESPACE),--create-namespace) $(CLIENT_SIDE) \
		$(if $(VALUES_FILE),--values $(VALUES_FILE),--reset-then-reuse-values) \
		--set-string image.repository=$(REPOSITORY),image.tag=$(IMAGE_TAG) $(WAIT) $(HELM_ARGS)

uninstall: ## Remove the Helm release. The volume stays.
	scripts/uninstall.sh $(RELEASE)

image-test: ## Build the image, and check in it that a session survives kill -9.
	$(BUILD)
	scripts/image-test.sh $(ENGINE) $(IMAGE)
