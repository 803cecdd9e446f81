package agentmcp

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// plainRequest is a tools/call or tools/list that has only one reading and breaks
// no rule of the protocol. Its bytes are those of the request's body.
type plainRequest struct {
	toolCall
	method string
	// id and progressToken are JSON.
	id, progressToken []byte
	modern            bool
}

// parsePlain reports false for whatever it is not sure that the SDK would read the same way.
func parsePlain(r *http.Request, body []byte) (*plainRequest, bool) {
	revision := only(r.Header, "Mcp-Protocol-Version")
	known := slices.Contains(revisions, revision) || r.Header["Mcp-Protocol-Version"] == nil
	if r.Method != http.MethodPost || !known || !exchangesJSON(r.Header) || r.Header["Last-Event-Id"] != nil {
		return nil, false
	}
	p, ok := parseMessage(body)
	if !ok || p.modern != (revision == modernRevision) {
		return nil, false
	}
	mirrored := only(r.Header, "Mcp-Method") == p.method && (p.method == methodList || only(r.Header, "Mcp-Name") == p.name)
	return p, !p.modern || mirrored && !strings.HasPrefix(p.name, "=?") // That starts an encoded header.
}

// parseMessage is the part of parsePlain that is the same on every transport.
func parseMessage(body []byte) (*plainRequest, bool) {
	p := new(plainRequest)
	s := newScanner(body)
	defer s.release()
	var version string
	var meta []byte
	ok := s.object(envelopeKeys, func(key string) bool {
		switch key {
		case "jsonrpc":
			return s.text(&version)
		case "id":
			return s.value(&p.id) && isPlainID(p.id)
		case "method":
			return s.text(&p.method)
		}
		return s.object(paramsKeys, func(key string) bool {
			switch key {
			case "name":
				return s.text(&p.name)
			case "arguments":
				return s.value((*[]byte)(&p.arguments))
			}
			return s.value(&meta) && len(meta) <= envelopeBytes
		})
	})
	complete := p.method == methodList || p.method == methodCall && p.name != ""
	return p, ok && s.ended() && version == "2.0" && p.id != nil && complete && p.readMeta(meta)
}

var envelopeKeys, paramsKeys = []string{"jsonrpc", "id", "method", "params"}, []string{"name", "arguments", "_meta"}

func (p *plainRequest) readMeta(data []byte) bool {
	if data == nil {
		return true
	}
	var meta struct {
		Revision      string                  `json:"io.modelcontextprotocol/protocolVersion"`
		Client        jsontext.Value          `json:"io.modelcontextprotocol/clientInfo"`
		Capabilities  *mcp.ClientCapabilities `json:"io.modelcontextprotocol/clientCapabilities"`
		ProgressToken jsontext.Value          `json:"progressToken"`
		TraceParent   string                  `json:"traceparent"`
		TraceState    string                  `json:"tracestate"`
		Others        map[string]any          `json:",embed"`
	}
	if json.Unmarshal(data, &meta) != nil || meta.ProgressToken != nil && !isPlainID(meta.ProgressToken) {
		return false
	}
	p.progressToken, p.traceParent, p.traceState = meta.ProgressToken, meta.TraceParent, meta.TraceState
	p.opensURLs = opensURLs(meta.Capabilities)
	if p.modern = meta.Revision == modernRevision; !p.modern {
		return meta.Revision == "" && meta.Capabilities == nil
	}
	introduced := meta.Client == nil || meta.Client.Kind() == '{' && json.Unmarshal(meta.Client, new(mcp.Implementation)) == nil
	return meta.Capabilities != nil && introduced
}

// isPlainID accepts a string, or an integer that every JSON library gives back as it came.
func isPlainID(value []byte) bool {
	if value[0] == '"' {
		return true
	}
	_, err := strconv.ParseUint(string(value), 10, 53)
	return err == nil
}

// only returns a header's value if it has exactly one.
func only(header http.Header, name string) string {
	if values := header[name]; len(values) == 1 {
		return values[0]
	}
	return ""
}

func exchangesJSON(header http.Header) bool {
	var json, events bool
	for item := range strings.SplitSeq(only(header, "Accept"), ",") {
		item = strings.TrimSpace(item)
		json, events = json || item == "application/json", events || item == "text/event-stream"
	}
	sent := only(header, "Content-Type")
	return json && events && (sent == "application/json" || strings.EqualFold(sent, "application/json; charset=utf-8"))
}

// batchExceeds reports whether body is a list of more than limit values.
func batchExceeds(body []byte, limit int) bool {
	s := newScanner(body)
	defer s.release()
	// The SDK reads past invalid UTF-8, so the count must too.
	s.json.Reset(&s.buffer, allowDuplicates, jsontext.AllowInvalidUTF8(true))
	if open, err := s.json.ReadToken(); err != nil || open.Kind() != '[' {
		return false
	}
	for range limit + 1 {
		if s.json.SkipValue() != nil {
			return false
		}
	}
	return true
}

// scanner reads a JSON text without copying it. Each method reports whether it found what it reads.
type scanner struct {
	data   []byte
	buffer bytes.Buffer
	json   jsontext.Decoder
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	// Keys that repeat within the arguments are for the codec to report.
	allowDuplicates = jsontext.AllowDuplicateNames(true)
)

func newScanner(data []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.reset(data)
	return s
}

func (s *scanner) reset(data []byte) {
	s.data, s.buffer = data, *bytes.NewBuffer(data)
	s.json.Reset(&s.buffer, allowDuplicates)
}

func (s *scanner) release() {
	s.reset(nil)
	scanners.Put(s)
}

// object has member read each value of an object that has only these keys, none of them twice.
func (s *scanner) object(keys []string, member func(key string) bool) bool {
	if open, err := s.json.ReadToken(); err != nil || open.Kind() != '{' {
		return false
	}
	for seen := 0; s.json.PeekKind() != '}'; {
		var quoted []byte
		if !s.value(&quoted) {
			return false
		}
		i := slices.Index(keys, string(quoted[1:len(quoted)-1]))
		if i < 0 || seen&(1<<i) != 0 || !member(keys[i]) {
			return false
		}
		seen |= 1 << i
	}
	_, err := s.json.ReadToken()
	return err == nil
}

func (s *scanner) value(into *[]byte) bool {
	value, err := s.json.ReadValue()
	end := int(s.json.InputOffset())
	*into = s.data[end-len(value) : end]
	return err == nil
}

func (s *scanner) text(into *string) bool {
	token, err := s.json.ReadToken()
	if err != nil || token.Kind() != '"' {
		return false
	}
	*into = token.String()
	return true
}

func (s *scanner) ended() bool {
	return len(bytes.TrimLeft(s.data[s.json.InputOffset():], " \t\r\n")) == 0
}
