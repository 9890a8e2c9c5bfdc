package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	link       = regexp.MustCompile(`\]\(([^)]*)\)`)
	// mention is how code, settings and messages name a page.
	mention     = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	for _, found := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return all
}

// targets returns what a file refers to, as paths from the top of the repository.
func targets(name, text string) (all []string) {
	if path.Ext(name) != ".md" {
		return mention.FindAllString(text, -1)
	}
	text = inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(text, ""), "")
	for _, found := range link.FindAllStringSubmatch(text, -1) {
		switch target := found[1]; {
		case strings.Contains(target, "://"):
		case strings.HasPrefix(target, "#"):
			all = append(all, name+target)
		default:
			all = append(all, path.Join(path.Dir(name), target))
		}
	}
	return all
}

func TestEachLinkLeadsToAPageAndAHeading(t *testing.T) {
	root := os.DirFS("../..")
	kinds := []string{".md", ".go", ".html", ".yaml", ".cfg", ".service", ".json"}
	var pages, inREADME []string
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains(kinds, path.Ext(name)) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if strings.HasPrefix(name, "docs/") {
			pages = append(pages, name)
		}
		for _, target := range targets(name, string(text)) {
			file, anchor, _ := strings.Cut(target, "#")
			if name == "README.md" {
				inREADME = append(inREADME, file)
			}
			page, _ := fs.ReadFile(root, file) // A folder has no heading.
			if _, err := fs.Stat(root, file); err != nil {
				t.Errorf("%s links to %s, which is not there", name, file)
			} else if anchor != "" && !slices.Contains(anchors(string(page)), anchor) {
				t.Errorf("%s links to %s, which has no heading %s", name, file, anchor)
			}
		}
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("read the pages: %v, and there are %d", err, len(pages))
	}
	for _, page := range pages {
		if !slices.Contains(inREADME, page) {
			t.Errorf("the README does not link to %s", page)
		}
	}
}
