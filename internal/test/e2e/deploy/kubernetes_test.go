package deploy_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// manifest has what the test needs of any kind of object.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct{ Template struct{ Spec pod } }
}

type pod struct {
	Volumes []struct {
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
	Containers []struct {
		Args  []string
		Ports []struct {
			Number int `yaml:"containerPort"`
		}
		Mounts []struct {
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Readiness probe `yaml:"readinessProbe"`
		Liveness  probe `yaml:"livenessProbe"`
	}
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

func TestKustomizeBaseGivesCommandsThatServe(t *testing.T) {
	t.Parallel()
	built, err := exec.CommandContext(t.Context(), harness.NeedProgram(t, "kubectl"), "kustomize", filepath.Join(pgtest.Root(), "deploy/kubernetes")).Output()
	must(t, err)
	objects := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(string(built))); ; {
		var next manifest
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		objects[next.Kind] = next
	}

	db, config := pgtest.New(t), objects["ConfigMap"]
	db.Do(ordersSQL)
	file := harness.SaveIn(t, t.TempDir(), "pgfeed.yaml", config.Data["pgfeed.yaml"])
	commandOf := func(kind string, secret ...string) *exec.Cmd {
		pod := objects[kind].Spec.Template.Spec
		args := pod.Containers[0].Args
		mounted := slices.Index(args, pod.Containers[0].Mounts[0].Path+"/pgfeed.yaml")
		if mounted < 0 || pod.Volumes[0].ConfigMap.Name != config.Metadata.Name {
			t.Fatalf("the %s does not get the file:\n%s", kind, built)
		}
		args[mounted] = file
		command := harness.Pgfeed(t, args...)
		command.Env = append(command.Env, secret...)
		return command
	}
	harness.RunIn(t, commandOf("Job", "SHOP_URL="+db.URL), t.TempDir())
	s := serveAsShipped(t, commandOf("Deployment", "SHOP_URL="+db.URL, "SHOP_TOKEN=reads"))

	server := objects["Deployment"].Spec.Template.Spec.Containers[0]
	for _, path := range []string{server.Readiness.Get.Path, server.Liveness.Get.Path, "/shop/events?tables=orders&from=oldest&access_token=reads"} {
		if status, body := s.Get(path); status != http.StatusOK {
			t.Errorf("%s got %d %s", path, status, body)
		}
	}
	if ports := fmt.Sprintf("PGFEED_LISTEN=:%d PGFEED_METRICS_LISTEN=:%d", server.Ports[0].Number, server.Ports[1].Number); !strings.Contains(harness.RepositoryFile(t, "Dockerfile"), ports) {
		t.Errorf("the image does not have %s", ports)
	}
}
