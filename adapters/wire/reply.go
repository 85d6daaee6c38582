package wire

import (
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// HTTPStatus is the status that the reply is sent with.
func (r *Reply) HTTPStatus() int {
	if r.Decision == Refuse {
		return StatusConflict
	}
	return StatusOK
}

// content returns the key and the text of the decision's own field; no key if it has none.
func (r *Reply) content() (key, text string) {
	switch r.Decision {
	case Context:
		return `,"text":`, r.Text
	case DenyCall:
		return `,"feedback":`, r.Feedback
	case DeliverValue, ReturnValue:
		return `,"value":`, r.Value
	case ReplaceOutput:
		return `,"output":`, r.Output
	case Block:
		return `,"reason":`, r.Reason
	case Refuse:
		return `,"detail":`, r.Detail
	}
	return "", ""
}

// Content returns the text that the decision carries, whichever field holds it.
func (r *Reply) Content() string {
	_, text := r.content()
	return text
}

// Append appends the reply as JSON, without allocating. Bytes that are not UTF-8 become U+FFFD.
func (r *Reply) Append(dst []byte) []byte {
	switch {
	case len(r.SpawnBinding)+len(r.Text)+len(r.Offers)+len(r.Reasons) > 0:
	case r.Decision == Ack:
		return append(dst, `{"protocol":1,"decision":"ack"}`...)
	case r.Decision == AllowCall:
		return append(dst, `{"protocol":1,"decision":"allow_call"}`...)
	}
	dst = appendMember(dst, `{"protocol":1,"decision":`, string(r.Decision))
	if key, text := r.content(); key != "" {
		dst = appendMember(dst, key, text)
	}
	if r.Decision != Context {
		dst = appendOptional(dst, `,"text":`, r.Text)
	}
	dst = appendOptional(dst, `,"class":`, r.Class)
	dst = appendOptional(dst, `,"spawn_binding":`, r.SpawnBinding)
	if r.Decision == DenyCall || len(r.Offers) > 0 {
		dst = append(dst, `,"offers":[`...)
		for i := range r.Offers {
			dst = r.Offers[i].append(appendComma(dst, i))
		}
		dst = append(dst, ']')
	}
	if r.Decision == DenyCall || len(r.Review) > 0 {
		dst = append(dst, `,"review":[`...)
		for i := range r.Review {
			dst = r.Review[i].append(appendComma(dst, i))
		}
		dst = append(dst, ']')
	}
	if len(r.Reasons) > 0 {
		dst = append(dst, `,"reasons":[`...)
		for i := range r.Reasons {
			dst = r.Reasons[i].append(appendComma(dst, i))
		}
		dst = append(dst, ']')
	}
	return append(dst, '}')
}

func (o *Offer) append(dst []byte) []byte {
	dst = appendMember(dst, `{"offer_id":`, o.ID)
	dst = appendMember(dst, `,"kind":`, o.Kind)
	if len(o.Authorities) > 0 {
		dst = append(dst, `,"authorities":[`...)
		for i, name := range o.Authorities {
			dst = appendQuoted(appendComma(dst, i), name)
		}
		dst = append(dst, ']')
	}
	dst = appendOptional(dst, `,"sanitizer":`, o.Sanitizer)
	if o.Withholds {
		dst = append(dst, `,"withholds":true`...)
	}
	if len(o.Returns) > 0 && o.Returns.IsValid() {
		dst = append(append(dst, `,"returns":`...), o.Returns...)
	} else {
		dst = appendOptional(dst, `,"returns":`, borrow(o.Returns))
	}
	if s := o.InputSanitizer; s != nil {
		dst = appendMember(dst, `,"input_sanitizer":{"name":`, s.Name)
		dst = appendMember(dst, `,"target":`, s.Target)
		dst = append(appendOptional(dst, `,"description":`, s.Description), '}')
	}
	return append(dst, '}')
}

func (r *Review) append(dst []byte) []byte {
	dst = appendMember(dst, `{"offer_id":`, r.OfferID)
	dst = appendMember(dst, `,"text":`, r.Text)
	dst = appendOptional(dst, `,"grantable":`, r.Grantable)
	return append(appendOptional(dst, `,"call":`, r.Call), '}')
}

func (r *Reason) append(dst []byte) []byte {
	dst = appendMember(dst, `{"kind":`, r.Kind)
	dst = appendMember(dst, `,"text":`, r.Text)
	dst = appendOptional(dst, `,"rule":`, r.Rule)
	dst = appendOptional(dst, `,"value":`, r.Value)
	return append(appendOptional(dst, `,"cause":`, r.Cause), '}')
}

// AppendError appends the body of a reply that is no decision.
func AppendError(dst []byte, text string) []byte {
	return append(appendMember(dst, `{"error":`, text), '}')
}

func appendComma(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

func appendMember(dst []byte, key, text string) []byte {
	return appendQuoted(append(dst, key...), text)
}

// appendQuoted writes the runtime's own text, which is plain but for line ends and quoted arguments. The library quotes all else.
func appendQuoted(dst []byte, text string) []byte {
	quoted := append(dst, '"')
	for rest := unsafe.Slice(unsafe.StringData(text), len(text)); ; {
		n := skipPlain(rest, 0)
		if quoted = append(quoted, rest[:n]...); n == len(rest) {
			return append(quoted, '"')
		}
		escaped := rest[n]
		if escaped == '\n' {
			escaped = 'n'
		} else if escaped != '"' {
			dst, _ = jsontext.AppendQuote(dst, text) // its only error reports a replaced byte
			return dst
		}
		quoted, rest = append(quoted, '\\', escaped), rest[n+1:]
	}
}

func appendOptional(dst []byte, key, text string) []byte {
	if text == "" {
		return dst
	}
	return appendQuoted(append(dst, key...), text)
}
