package busmw

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const maxDepth = 64

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

type decoder struct {
	*msgpack.Decoder
	source bytes.Reader
}

var decoders = sync.Pool{New: func() any { return &decoder{Decoder: msgpack.NewDecoder(nil)} }}

// decodeMap reads JSON's types only. The library alone would give each width of integer a Go type of its own.
func decodeMap(data []byte) (Map, error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.source.Reset(data)
	d.Reset(&d.source)
	value, err := d.value(maxDepth)
	if err != nil {
		return nil, fmt.Errorf("not msgpack of JSON's types: %w", err)
	}
	object, ok := value.(map[string]any)
	if !ok || d.source.Len() > 0 {
		return nil, errors.New("not one msgpack map")
	}
	return object, nil
}

func (d *decoder) value(room int) (any, error) {
	code, err := d.PeekCode()
	isMap := msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
	isArray := msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
	switch {
	case err != nil:
		return nil, err
	case (isMap || isArray) && room == 0:
		return nil, errTooDeep
	case isMap:
		return d.object(room - 1)
	case isArray:
		return d.array(room - 1)
	case msgpcode.IsString(code):
		return d.text()
	case msgpcode.IsBin(code) || msgpcode.IsExt(code):
		return nil, fmt.Errorf("type 0x%x", code)
	}
	value, err := d.DecodeInterfaceLoose()
	if integer, ok := value.(uint64); ok && integer <= math.MaxInt64 {
		return int64(integer), err
	}
	return value, err
}

func (d *decoder) text() (string, error) {
	if code, _ := d.PeekCode(); !msgpcode.IsString(code) {
		return "", errors.New("a key is not a string")
	}
	text, err := d.DecodeString()
	if err == nil && !utf8.ValidString(text) {
		err = errors.New("text is not UTF-8")
	}
	return text, err
}

// Neither object nor array allocates by the stated length, which may be false.
func (d *decoder) object(room int) (map[string]any, error) {
	length, err := d.DecodeMapLen()
	object := map[string]any{}
	for ; length > 0 && err == nil; length-- {
		var key string
		if key, err = d.text(); err == nil {
			object[key], err = d.value(room)
		}
	}
	return object, err
}

func (d *decoder) array(room int) ([]any, error) {
	length, err := d.DecodeArrayLen()
	items := []any{}
	for ; length > 0 && err == nil; length-- {
		var item any
		item, err = d.value(room)
		items = append(items, item)
	}
	return items, err
}

// encode writes JSON's types only. Invalid UTF-8, which slicing a string can leave, becomes U+FFFD.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	err := encodeValue(msgpack.NewEncoder(&buffer), value, maxDepth)
	return buffer.Bytes(), err
}

func encodeValue(e *msgpack.Encoder, value any, room int) error {
	switch v := value.(type) {
	case nil, bool, int, int64, uint64, msgpack.RawMessage:
		return e.Encode(v)
	case string:
		return e.EncodeString(wellFormed(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("the number %v is not JSON", v)
		}
		return e.EncodeFloat64(v)
	case json.Number:
		return encodeNumber(e, string(v))
	case Result:
		return encodeValue(e, map[string]any(v), room)
	case Map:
		return encodeValue(e, map[string]any(v), room)
	case map[string]any:
		if room == 0 {
			return errTooDeep
		}
		err := e.EncodeMapLen(len(v))
		for key, item := range v {
			if err == nil {
				err = e.EncodeString(wellFormed(key))
			}
			if err == nil {
				err = encodeValue(e, item, room-1)
			}
		}
		return err
	case []any:
		if room == 0 {
			return errTooDeep
		}
		err := e.EncodeArrayLen(len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			err = encodeValue(e, v[i], room-1)
		}
		return err
	}
	plain, err := asJSON(value)
	if err != nil {
		return err
	}
	return encodeValue(e, plain, room)
}

func encodeNumber(e *msgpack.Encoder, number string) error {
	if integer, err := strconv.ParseInt(number, 10, 64); err == nil {
		return e.EncodeInt(integer)
	}
	if integer, err := strconv.ParseUint(number, 10, 64); err == nil {
		return e.EncodeUint(integer)
	}
	if !strings.ContainsAny(number, ".eE") {
		return errors.New("an integer is past the limit of 64 bits; send it as a string")
	}
	float, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return err
	}
	return e.EncodeFloat64(float)
}

func asJSON(value any) (plain any, err error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	err = reader.Decode(&plain)
	return plain, err
}

func wellFormed(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// clone copies a decoded value, sharing only what cannot change.
func clone(value any) any {
	switch v := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, item := range v {
			object[key] = clone(item)
		}
		return object
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = clone(item)
		}
		return items
	}
	return value
}

// with returns a copy of m that has one more field.
func with(m map[string]any, key string, value any) map[string]any {
	copied := make(map[string]any, len(m)+1)
	for k, v := range m {
		copied[k] = v
	}
	copied[key] = value
	return copied
}
