package busmw

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/nats-io/nats.go"
)

var (
	serverPattern = regexp.MustCompile(`^((?:nats|tls)://)?(?:(.*)@)?((?:[\w.-]+|\[[\w:.]+\])(?::\d{1,5})?)/?$`)
	claimsPattern = regexp.MustCompile(`BEGIN NATS USER JWT-+\s+[\w-]+\.([\w-]+)\.`)
	inboxPattern  = regexp.MustCompile(`^(_INBOX\.[\w-]+)(?:\.>)?$`)
)

// An address says which NATS to use, and as whom. No error made here holds a credential.
type address struct {
	servers   string
	namespace string
	options   []nats.Option
	remedy    string
}

// locate finds the NATS at BUSMW_URL, or else that of the `busmw up` running on this BUSMW_HOME.
func locate(plugin string) (*address, error) {
	a := &address{options: []nats.Option{nats.CustomInboxPrefix("_INBOX.plugin-" + plugin)}}
	credentials := os.Getenv("BUSMW_CREDS")
	if servers := os.Getenv("BUSMW_URL"); servers != "" {
		if err := a.useServers(servers); err != nil {
			return nil, err
		}
		a.useTLS()
		a.remedy = "check BUSMW_URL and BUSMW_CREDS"
	} else {
		var bus struct{ URL string }
		path := filepath.Join(home(), "bus.json")
		if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, &bus) != nil || bus.URL == "" {
			return nil, fmt.Errorf("%w: none is running on %s: start `busmw up`, or set BUSMW_URL", ErrUnavailable, home())
		}
		a.servers, a.remedy, credentials = bus.URL, "start it with `busmw up`", firstOf(credentials, path)
	}
	if credentials != "" && a.useCredentials(credentials, plugin) != nil {
		return nil, errors.New("BUSMW_CREDS must name a file or folder from `busmw roles`, or a NATS .creds file")
	}
	a.namespace = firstOf(os.Getenv("BUSMW_NAMESPACE"), a.namespace, "busmw")
	return a, nil
}

func home() string {
	user, _ := os.UserHomeDir()
	state := filepath.Join(user, ".local/state")
	if runtime.GOOS == "darwin" {
		state = filepath.Join(user, "Library/Application Support")
	}
	folder := firstOf(os.Getenv("BUSMW_HOME"), filepath.Join(firstOf(os.Getenv("XDG_STATE_HOME"), state), "busmw"))
	if strings.HasPrefix(folder, "~/") {
		return filepath.Join(user, folder[2:])
	}
	return folder
}

// useServers takes the login out of the first server's URL, to serve for all of them.
func (a *address) useServers(list string) error {
	bad := errors.New("BUSMW_URL must be nats://HOST:PORT or tls://HOST:PORT, or several joined by commas")
	var servers []string
	var login string
	for i, part := range strings.Split(list, ",") {
		match := serverPattern.FindStringSubmatch(strings.TrimSpace(part))
		if match == nil || (i > 0 && match[2] != "" && match[2] != login) {
			return bad
		}
		servers, login = append(servers, match[1]+match[3]), firstOf(login, match[2])
	}
	a.servers = strings.Join(servers, ",")
	name, password, paired := strings.Cut(login, ":")
	name, nameErr := url.PathUnescape(name)
	password, passwordErr := url.PathUnescape(password)
	switch {
	case nameErr != nil || passwordErr != nil:
		return bad
	case paired:
		a.options = append(a.options, nats.UserInfo(name, password))
	case name != "":
		a.options = append(a.options, nats.Token(name))
	}
	return nil
}

func (a *address) useTLS() {
	if ca := os.Getenv("BUSMW_TLS_CA"); ca != "" {
		a.options = append(a.options, nats.RootCAs(ca))
	}
	if certificate, key := os.Getenv("BUSMW_TLS_CERT"), os.Getenv("BUSMW_TLS_KEY"); certificate+key != "" {
		a.options = append(a.options, nats.ClientCert(certificate, firstOf(key, certificate)))
	}
}

// useCredentials reads a file from `busmw roles`, a folder of them, or a NATS .creds file.
func (a *address) useCredentials(source, plugin string) error {
	var content []byte
	var err error
	for _, name := range []string{"plugin-" + plugin + ".json", "plugin.json", ""} {
		if content, err = os.ReadFile(filepath.Join(source, name)); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	var fields struct {
		User, Password, Inbox, Namespace string
		Nats                             struct{ Sub struct{ Allow []string } }
	}
	claims := claimsPattern.FindSubmatch(content)
	if claims != nil {
		content, _ = base64.RawURLEncoding.DecodeString(string(claims[1]))
	}
	if err := json.Unmarshal(content, &fields); err != nil {
		return err
	}
	login := nats.UserInfo(fields.User, fields.Password)
	if claims != nil {
		login = nats.UserCredentials(source)
	}
	a.namespace, a.options = fields.Namespace, append(a.options, login)
	for _, subject := range append(fields.Nats.Sub.Allow, fields.Inbox) {
		if inbox := inboxPattern.FindStringSubmatch(subject); inbox != nil {
			a.options = append(a.options, nats.CustomInboxPrefix(inbox[1]))
			break
		}
	}
	return nil
}

// firstOf returns the first of texts that is not empty.
func firstOf(texts ...string) string {
	for _, text := range texts {
		if text != "" {
			return text
		}
	}
	return ""
}
