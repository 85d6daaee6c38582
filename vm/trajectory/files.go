package trajectory

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
	"github.com/appa-lang/appa/vm/plan"
)

// fileRecord is the label that one family's writes gave a file or a folder.
type fileRecord struct {
	Family, Path string
	Label        vm.Label
	// Credential is the audience of a guarded read that was copied here. It holds in every family.
	Credential vm.Audience
	// Time, on the shared shelf, is that of the write. It is part of the key, so
	// that a family which deletes a record never deletes a newer write's.
	Time int64
}

func (r *fileRecord) code(c *codec.Codec) {
	codec.String(c, &r.Family)
	codec.String(c, &r.Path)
	codeLabel(c, &r.Label)
	codec.String(c, &r.Credential)
	codec.Uint(c, &r.Time)
}

// covers reports whether r restricts the same file at least as much as other does.
func (r *fileRecord) covers(other *fileRecord) bool {
	return r.Path == other.Path && r.Label.Audience.Implies(other.Label.Audience) && r.Credential.Implies(other.Credential)
}

// writeLife is how long after its release a write may still make its file.
const writeLife = int64(time.Hour)

// SharedFileRecords is the prefix of the records that carry files' labels from one family to another.
const SharedFileRecords = "file/"

// SettledFile returns the path in such a record, if the write was so long before a time that a missing file is a deleted one.
func SettledFile(record []byte, before time.Time) (path string, settled bool) {
	var r fileRecord
	c := codec.Reader(record)
	r.code(&c)
	return r.Path, c.Finish() == nil && before.UnixNano()-r.Time > writeLife
}

// shelf is where file records lie. A family's own holds all that it wrote. Its owner's holds only what was
// private, as nothing else matters to other families, and a folder's records are read at each use of it.
type shelf bool

const ownShelf, sharedShelf shelf = false, true

// fileKey returns the prefix of the records of a path and of all under it, or with a NUL added, of the path alone.
// It ignores case, as the agent's file system may.
func (s *Stepper) fileKey(on shelf, path string, more ...string) string {
	if on == ownShelf {
		s.recordKey = append(appendFamilyRecords(s.recordKey[:0], s.family.ID), recordFile)
	} else {
		s.recordKey = append(append(append(s.recordKey[:0], SharedFileRecords...), s.family.Owner()...), 0)
	}
	for _, r := range strings.TrimSuffix(path, "/") {
		s.recordKey = utf8.AppendRune(s.recordKey, unicode.ToLower(unicode.ToUpper(r)))
	}
	s.recordKey = append(s.recordKey, '/')
	for _, part := range more {
		s.recordKey = append(s.recordKey, part...)
	}
	return vm.Borrow(s.recordKey)
}

func (s *Stepper) fileRecordKey(on shelf, r *fileRecord) string {
	return s.fileKey(on, r.Path, "\x00", r.Family, "\x00", r.Path, "\x00", strconv.FormatInt(r.Time, 36))
}

// brought is what the files that a call uses add to its contract.
type brought struct {
	label      vm.Label
	credential bool
	site       uint32
	// copied lists, if the call writes, the files that it reads which other families wrote in private. They narrow nothing.
	copied []fileRecord
	writes bool
}

// fileLabels gathers the labels of the files that a contract reads or sends,
// and lists in unsentFiles those that need a person first.
func (s *Stepper) fileLabels(c *vm.Contract) brought {
	b, h := brought{label: s.policy.Top(), writes: slices.ContainsFunc(c.Files, isWrites)}, s.family.header()
	if s.seenFiles == nil {
		s.seenFiles, s.screens = map[string]bool{}, map[vm.FileUse]bool{}
	}
	for _, use := range c.Files {
		if isScreens(use) {
			s.screens[screenOf(use)] = true
		}
	}
	// Sends go first, so that a folder met again as an ancestor has had the stricter look.
	for _, op := range [...]vm.Op{vm.OpSends, vm.OpReads} {
		for _, use := range c.Files {
			if use.Op != op {
				continue
			}
			before := b.label
			if b.label = s.Machine.Combine(b.label, h.Anywhere); use.Path == "" {
				b.label = s.Machine.Combine(b.label, h.Written)
			} else if op == vm.OpReads && (s.screens[screenOf(use)] || s.screens[vm.FileUse{Path: use.Path}]) {
				s.gather(&b, c, use, use.Path, "\x00")
			} else {
				s.gather(&b, c, use, use.Path, "")
			}
			for folder := use.Path; strings.Contains(folder, "/"); {
				if folder = folder[:strings.LastIndexByte(folder, '/')]; s.seenFiles[folder] {
					break
				}
				s.seenFiles[folder] = true
				s.gather(&b, c, use, folder, "\x00")
			}
			if b.label != before {
				b.site = use.Site
			}
		}
	}
	for _, use := range c.Files {
		// Mostly the actor has read whatever the family's writers had, and nothing needs looking up.
		if use.Op == vm.OpExecutes && h.Written.Trust < min(s.me.Label.Trust, b.label.Trust) {
			if trust := s.trustOfCode(use.Path); trust < b.label.Trust {
				b.label.Trust, b.site = trust, use.Site
			}
		}
	}
	clear(s.seenFiles)
	clear(s.screens)
	return b
}

// trustOfCode is the lowest trust of what the family has written in a folder, or over one of those above it.
func (s *Stepper) trustOfCode(folder string) vm.Rank {
	h := s.family.header()
	if folder == "" {
		return h.Written.Trust
	}
	trust, records := h.Anywhere.Trust, s.fileRecords(s.fileKey(ownShelf, folder))
	for strings.Contains(folder, "/") {
		folder = folder[:strings.LastIndexByte(folder, '/')]
		records = append(records, s.fileRecords(s.fileKey(ownShelf, folder, "\x00"))...)
	}
	for _, r := range records {
		trust = min(trust, r.Label.Trust)
	}
	return trust
}

func isWrites(use vm.FileUse) bool { return use.Op == vm.OpWrites }

func isScreens(use vm.FileUse) bool { return use.Op == vm.OpScreens }

// screenOf pairs a read with the `screens` that judges its files line by line: one of the same act, or of the same folder.
func screenOf(use vm.FileUse) vm.FileUse {
	if use.Act != 0 {
		return vm.FileUse{Act: use.Act}
	}
	return vm.FileUse{Path: use.Path}
}

func (s *Stepper) gather(b *brought, c *vm.Contract, use vm.FileUse, path, suffix string) {
	if s.family.header().FileWrites > 0 {
		for _, r := range s.fileRecords(s.fileKey(ownShelf, path, suffix)) {
			b.label = b.label.Combine(r.Label)
			b.credential = b.credential || r.Credential != vm.Public
		}
	}
	for _, r := range s.fileRecords(s.fileKey(sharedShelf, path, suffix)) {
		passedOn := (use.Op == vm.OpSends || b.writes) && !s.policy.Start.Audience.Implies(r.Label.Audience)
		switch {
		case r.Family == s.family.ID || r.Credential == vm.Public && !passedOn:
		case len(r.Path) > len(use.Path) && s.isGone(r.Path):
		case s.isMadeAnew(c, &r):
		case r.Credential != vm.Public:
			b.label.Audience, b.credential = b.label.Audience.Intersect(r.Credential), true
		case use.Op == vm.OpSends:
			s.unsentFiles, b.site = append(s.unsentFiles, r), use.Site
		default:
			b.copied = append(b.copied, r)
		}
	}
}

func (s *Stepper) fileRecords(prefix string) (records []fileRecord) {
	for _, value := range s.askStore(vm.AskRecords, prefix).List {
		var r fileRecord
		if s.decode(value, r.code) {
			records = append(records, r)
		}
	}
	return records
}

func (s *Stepper) isGone(path string) bool { return s.resolvesAs(path, vm.FileMissing) }

// isMadeAnew reports whether a call writes a new file under the name of a deleted one.
// Overwriting is not enough: a rule says what a call may write, and not that it does, or that nothing of the old text stays.
func (s *Stepper) isMadeAnew(c *vm.Contract, r *fileRecord) bool {
	writes := func(use vm.FileUse) bool { return isWrites(use) && use.Path == r.Path }
	return s.event.Time-r.Time > writeLife && slices.ContainsFunc(c.Files, writes) && s.isGone(r.Path)
}

func (s *Stepper) resolve(path string) vm.Answer {
	return s.Answers.Ask(vm.Question{Topic: vm.AskFiles, Name: vm.FilesResolve, Key: path})
}

func (s *Stepper) resolvesAs(path, trait string) bool {
	answer := s.resolve(path)
	return answer.Status == vm.Known && slices.Contains(answer.List, trait)
}

// addFileLabels adds what a contract's files bring to it, and returns their label.
func (s *Stepper) addFileLabels(c *vm.Contract) vm.Label {
	b := s.fileLabels(c)
	s.Machine.AddDelta(b.label, b.site)
	c.ActAudience = s.Machine.Intersect(c.ActAudience, b.label.Audience)
	if s.me.Label.NarrowedBy(b.label) {
		c.Tags = c.Tags[:c.OwnTags] // the acts vouched for what the rules know of, and a copy may be disguised
	}
	if b.credential {
		c.Narrowing, c.Guarded = vm.NarrowOffer, true
	}
	if len(s.unsentFiles) > 0 {
		subject := "sending " + s.unsentFiles[0].Path + ", which an earlier conversation wrote after reading private data"
		if len(s.unsentFiles) > 1 {
			subject += ", and more such files"
		}
		c.Needs = append(c.Needs, vm.Requirement{
			Op: vm.OpNeedAttention, Index: uint32(slices.Index(s.policy.Marks, vm.MarkPrivateFile)), Site: b.site, Subject: subject,
		})
	}
	return b.label
}

// racedWrite reports whether a file may have been labelled between an open call's release and its read.
func (s *Stepper) racedWrite(open *call) bool {
	return open.FileWrites != 0 && open.FileWrites != s.family.header().FileWrites+1
}

// rereadFiles gives the actor, and the files that its call wrote, what the files that it read bring by now.
func (s *Stepper) rereadFiles(open *call) {
	s.run(open.Cwd, false)
	c, d := s.proposal.contract, open.detail()
	label := s.addFileLabels(c)
	if open.Delta.NarrowedBy(label) || d.Action == plan.Clean && !plan.Reaches(&s.policy.Sanitizers[d.Sanitizer], s.proposal.tool, c.Tags) {
		s.narrow(label, s.describeCall())
		s.labelFiles(c, label)
	}
}

// clearFiles deletes the records that a released call ends: of the files that a person has let it send, and of those that it makes anew.
func (s *Stepper) clearFiles(c *vm.Contract) {
	for _, r := range s.unsentFiles {
		s.setRecord(s.fileRecordKey(sharedShelf, &r), nil)
	}
	for _, use := range c.Files {
		if isWrites(use) && use.Path != "" {
			s.dropSharedRecords(use.Path, func(r *fileRecord) bool { return s.isMadeAnew(c, r) })
		}
	}
}

func (s *Stepper) dropSharedRecords(path string, ends func(*fileRecord) bool) {
	for _, r := range s.fileRecords(s.fileKey(sharedShelf, path, "\x00")) {
		if ends(&r) {
			s.setRecord(s.fileRecordKey(sharedShelf, &r), nil)
		}
	}
}

// labelCopies keeps a private file of an earlier family from being sent unasked under another name, or in an archive.
func (s *Stepper) labelCopies(c *vm.Contract) {
	if !slices.ContainsFunc(c.Files, isWrites) {
		return
	}
	copied, earlier := s.fileLabels(c).copied, vm.Public
	if len(copied) == 0 {
		return
	}
	cleared := map[fileRecord]bool{}
	for _, r := range s.unsentFiles {
		cleared[r] = true
	}
	for _, r := range copied {
		if !cleared[r] {
			earlier = earlier.Intersect(r.Label.Audience)
		}
	}
	for _, use := range c.Files {
		if earlier != vm.Public && isWrites(use) && use.Path != "" {
			// With no family, so that it holds for this one too.
			s.share(fileRecord{Path: use.Path, Label: vm.Label{Trust: s.policy.Top().Trust, Audience: earlier}})
		}
	}
}

// share puts a record on the shared shelf, in the place of those that it covers.
func (s *Stepper) share(r fileRecord) {
	r.Time, s.tx.vital = s.event.Time, true
	s.dropSharedRecords(r.Path, r.covers)
	s.setRecord(s.fileRecordKey(sharedShelf, &r), s.encode(r.code))
}

// labelFiles gives a label to the files that a call writes.
func (s *Stepper) labelFiles(c *vm.Contract, label vm.Label) {
	if s.labelCopies(c); !s.policy.Start.NarrowedBy(label) {
		return
	}
	h, changed := s.family.header(), false
	for _, use := range c.Files {
		switch {
		case use.Op != vm.OpWrites:
		case use.Path != "":
			changed = s.labelFile(c, use.Path, label) || changed
		case h.Anywhere.NarrowedBy(label):
			h.Anywhere, changed = h.Anywhere.Combine(label), true
		}
	}
	if changed {
		h.Written, s.tx.vital = h.Written.Combine(label), true
		h.FileWrites++
		s.putHead(h)
	}
}

func (s *Stepper) labelFile(c *vm.Contract, path string, label vm.Label) (changed bool) {
	old := fileRecord{Family: s.family.ID, Path: path, Label: s.policy.Top()}
	s.record(s.fileRecordKey(ownShelf, &old), old.code)
	r := old
	r.Label = r.Label.Combine(label)
	// A write "somewhere in this folder" must not make a credential of the whole project, or of its history.
	if c.Guarded && !strings.HasPrefix(s.proposal.cwd+"/", strings.TrimSuffix(path, "/")+"/") && !s.resolvesAs(path, vm.FileIsDir) {
		r.Credential = r.Credential.Intersect(c.Delta.Audience)
	}
	if r != old {
		s.setRecord(s.fileRecordKey(ownShelf, &r), s.encode(r.code))
	}
	// Even at the same label, as a person may have cleared what was there before.
	if label.Audience != vm.Public {
		s.share(r)
	}
	return r != old
}
