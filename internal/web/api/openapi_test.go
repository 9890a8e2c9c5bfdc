package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3gen"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var update = flag.Bool("update", false, "write openapi.json anew")

var parameterDocs = map[string]string{
	"source": "Only this source. Repeatable.", "table": "DB.TABLE. In a search, * is any text, and it is repeatable.",
	"op": fmt.Sprintf("One of %v. Repeatable. Sign-ins, searches and exports are listed only if admin is named.",
		change.Ops),
	"account": "USER or USER@HOST, in which * is any text. Repeatable.",
	"key":     "COLUMN=VALUE, before or after the change. If repeated, all must hold.",
	"text":    "Text in the SQL or the values, in any case.",
	"since":   "RFC 3339, a date with or without a time in UTC, or an age such as 2h.", "until": "As since.",
	"except-account": "Leaves out the changes that are known to be by USER or USER@HOST. Repeatable.",
	"except-copies":  "true leaves out the rows that an online schema change wrote to a copy that was found true.",
	"unreviewed":     "true keeps only the changes whose transaction nobody has reviewed.",
	"by-read-time":   "true holds since and until against when the agent read a change.",
	"profile":        "Only what this profile keeps. Repeatable.",
	"transaction":    "The id or the position of one transaction. It needs one source.",
	"target":         "The name of a standby. With only one, it may be left out.",
	"cursor":         "The next of the page before, with the same filters.",
	"limit": fmt.Sprintf("The most records. With a cursor route it is the size of a page: %d by default, "+
		"and at most %d.", DefaultPageSize, MaxPageSize),
	"by":     "account, table, day or source. Repeatable.",
	"format": "jsonl (the default) or csv; also xlsx or html for records, and sql or table for rows.",
	"for":    "The format that the caller makes of the answer, so that the record calls it an export.",
	"at":     "A time or a position. It is now by default.",
	"accept": fmt.Sprintf("A risk that an undo may run, of %v. Repeatable. Without it, such an undo is refused with "+
		"409.", undo.Risks),
	"skip-conflicts": "true leaves out the rows that have changed again. Without it, such an undo is refused with 409.",
	"epoch":          "The one in which the old source was the source. By default, all old sources that have orphans.",
}

// published keeps the names of the schemas, from which clients are generated, when a type moves.
var published = strings.NewReplacer(
	"api.", "",
	"trail.", "audit.",
	"cluster.Joiner", "cluster.Applicant",
	"checkup.Drill", "failover.Drill",
	"checkup.Receipt", "failover.Receipt",
)

type describer struct {
	*testing.T
	schemas openapi3.Schemas
}

func (d describer) schemaOf(t reflect.Type) *openapi3.SchemaRef {
	if t.Kind() == reflect.Slice {
		return openapi3.NewSchemaRef("", &openapi3.Schema{Type: &openapi3.Types{"array"}, Items: d.schemaOf(t.Elem())})
	}
	ref, err := openapi3gen.NewSchemaRefForValue(reflect.New(t).Interface(), nil,
		openapi3gen.SchemaCustomizer(func(_ string, t reflect.Type, _ reflect.StructTag,
			schema *openapi3.Schema) error {
			if t == reflect.TypeFor[change.Row]() {
				*schema = *openapi3.NewObjectSchema().
					WithAdditionalProperties(openapi3.NewStringSchema().WithNullable())
			}
			return nil
		}))
	if err != nil {
		d.Fatal(err)
	}
	name := published.Replace(path.Base(t.PkgPath()) + "." + t.Name())
	d.schemas[name] = openapi3.NewSchemaRef("", ref.Value)
	return openapi3.NewSchemaRef("#/components/schemas/"+name, ref.Value)
}

func (d describer) operationOf(r route) *openapi3.Operation {
	o := &openapi3.Operation{
		Summary:     strings.ToUpper(r.action.Operation[:1]) + r.action.Operation[1:],
		Description: fmt.Sprintf("Roles: %v.", r.action.Right.Holders()),
	}
	if r.action.Right.Grantable() {
		o.Description += " An operator needs a grant."
	}
	for _, match := range regexp.MustCompile(`{(\w+)}`).FindAllStringSubmatch(r.pattern, -1) {
		o.AddParameter(openapi3.NewPathParameter(match[1]).WithSchema(openapi3.NewStringSchema()))
	}
	takesFilters := strings.Contains(r.pattern, "/audit/") || strings.Contains(r.pattern, "/orphans")
	for _, name := range r.parameters {
		schema := openapi3.NewStringSchema()
		if doc := parameterDocs[name]; doc == "" {
			d.Errorf("the parameter %s is not described", name)
		} else if strings.Contains(strings.ToLower(doc), "repeat") && takesFilters {
			schema = openapi3.NewArraySchema().WithItems(schema)
		}
		o.AddParameter(openapi3.NewQueryParameter(name).WithDescription(parameterDocs[name]).WithSchema(schema))
	}
	if r.in != nil {
		o.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithJSONSchemaRef(d.schemaOf(r.in))}
	}
	done, body := "Done.", openapi3.NewStringSchema().WithFormat("binary").NewRef()
	if r.out != nil {
		body = d.schemaOf(r.out)
	}
	if r.produces[0] != "application/json" {
		done = "A stream of any size; of JSON Lines, the schema is that of each line. If it fails midway, " +
			"it ends with the trailer " + errorTrailer + "."
	}
	o.Responses = openapi3.NewResponses(
		openapi3.WithName("200", openapi3.NewResponse().WithDescription(done).
			WithContent(openapi3.NewContentWithSchemaRef(body, r.produces))),
		openapi3.WithName("default", openapi3.NewResponse().WithDescription("Refused, or failed.").
			WithJSONSchemaRef(d.schemaOf(reflect.TypeFor[Error]()))))
	return o
}

func TestTheOpenAPIFileDescribesTheRoutes(t *testing.T) {
	d := describer{t, openapi3.Schemas{}}
	doc := openapi3.T{
		OpenAPI: "3.0.3", Servers: openapi3.Servers{{URL: prefix}},
		Security: openapi3.SecurityRequirements{{"token": {}}},
		Info: &openapi3.Info{Title: "afterimage", Version: "1", Description: fmt.Sprintf(
			"A request's body has at most %d bytes. A page has at most %d items, "+
				"and ends early after %d bytes of values. "+
				"A transaction in a list shows %d records and counts up to %d. "+
				"Unknown fields and parameters are refused.",
			MaxRequestBytes, MaxPageSize, trail.PageBytes, trail.MostShown, trail.MostCounted)},
		Components: &openapi3.Components{Schemas: d.schemas, SecuritySchemes: openapi3.SecuritySchemes{
			"token": {Value: openapi3.NewSecurityScheme().WithType("http").WithScheme("bearer")}}},
	}
	for _, r := range routes(nil, nil) {
		method, path, _ := strings.Cut(r.pattern, " ")
		doc.AddOperation(path, method, d.operationOf(r))
	}
	want, err := json.MarshalIndent(&doc, "", " ")
	want = append(want, '\n')
	if err == nil && *update {
		openAPI, err = want, os.WriteFile("openapi.json", want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(openAPI, want) {
		t.Fatal("openapi.json does not match the routes; run: go test ./internal/web/api -update")
	}
	loaded, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = loaded.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}
