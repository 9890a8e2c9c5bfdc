package extract

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// The kinds of ServerObject, as CREATE spells them.
const (
	Tablespace       = "TABLESPACE"
	SpatialSystem    = "SPATIAL REFERENCE SYSTEM"
	ForeignServer    = "SERVER"
	ResourceGroup    = "RESOURCE GROUP"
	LoadableFunction = "FUNCTION"
)

// ServerObject is something that a server holds outside its databases.
type ServerObject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Create is in UTF-8. That of a ForeignServer holds a password.
	Create string `json:"create"`
}

// KindName is what a message calls its kind.
func (o ServerObject) KindName() string {
	switch o.Kind {
	case ForeignServer:
		return "foreign server"
	case LoadableFunction:
		return "loadable function"
	}
	return strings.ToLower(o.Kind)
}

func (o ServerObject) String() string { return o.KindName() + " " + o.Name }

// ServerObjects are those of one server. An earlier release read none.
type ServerObjects struct {
	List []ServerObject `json:"list,omitempty"`
	// Read are the kinds that the server has, and the account may see.
	Read []string `json:"read,omitempty"`
}

// Find returns the one of the same kind and name.
func (s ServerObjects) Find(o ServerObject) (ServerObject, bool) {
	i := slices.IndexFunc(s.List, func(own ServerObject) bool { return own.Kind == o.Kind && own.Name == o.Name })
	if i < 0 {
		return ServerObject{}, false
	}
	return s.List[i], true
}

// ReadServerObjects leaves out those that come with a release, unless they are among some spatial reference systems.
func ReadServerObjects(ctx context.Context, conn *dbconn.Conn, systems []string) (all ServerObjects, err error) {
	const errUnknownSystemTable = 1109
	r := serverReader{conn, systems}
	for _, kind := range []struct {
		name    string
		offered bool
		read    func(context.Context) ([]ServerObject, error)
	}{
		{Tablespace, !conn.Dialect.MariaDB, r.tablespaces},
		{SpatialSystem, conn.Dialect.MySQLSince(80011), r.spatialSystems},
		{ForeignServer, true, r.foreignServers},
		{ResourceGroup, conn.Dialect.MySQLSince(80011), r.resourceGroups},
		{LoadableFunction, true, r.loadableFunctions},
	} {
		if !kind.offered {
			continue
		}
		found, err := kind.read(ctx)
		if code := dbconn.Code(err); dbconn.Denied(err) || code == dbconn.ErrNoSuchTable ||
			code == errUnknownSystemTable {
			continue
		}
		if err != nil {
			return all, fmt.Errorf("list each %s: %w", ServerObject{Kind: kind.name}.KindName(), err)
		}
		for _, o := range found {
			o.Kind = kind.name
			all.List = append(all.List, o)
		}
		all.Read = append(all.Read, kind.name)
	}
	return all, nil
}

type serverReader struct {
	conn    *dbconn.Conn
	systems []string
}

// each makes an object of each row, whose first column is its name.
func (r serverReader) each(
	ctx context.Context, query string, create func(row []string) string,
) (objects []ServerObject, err error) {
	rows, err := r.conn.Rows(ctx, query+" ORDER BY 1")
	for _, row := range rows {
		objects = append(objects, ServerObject{Name: row[0], Create: create(row)})
	}
	return objects, err
}

// option spells one, unless it has no value.
func option(words, value string) string {
	if value == "" {
		return ""
	}
	return " " + words + " " + dbconn.Quote(value)
}

func (r serverReader) tablespaces(ctx context.Context) ([]ServerObject, error) {
	const name, path, blockSize, encryption, growth, attribute = 0, 1, 2, 3, 4, 5
	const general = " WHERE t.space_type = 'General' AND t.name <> 'mysql'"
	query := "SELECT t.name, f.path, t.zip_page_size, '', 0, '' FROM information_schema.innodb_sys_tablespaces t " +
		"JOIN information_schema.innodb_sys_datafiles f USING (space)"
	if d := r.conn.Dialect; d.MySQLSince(80000) {
		// The full list looks at every table's file.
		some, err := r.conn.Rows(ctx, "SELECT 1 FROM information_schema.innodb_tablespaces_brief t"+general+
			" AND t.name NOT LIKE 'innodb\\_%' AND t.name NOT LIKE '%/%' AND t.path LIKE '%.ibd' LIMIT 1")
		if err != nil || len(some) == 0 {
			return nil, err
		}
		recent := "'', 0, ''"
		if d.MySQLSince(80023) {
			recent = "t.encryption, t.autoextend_size, (SELECT engine_attribute FROM " +
				"information_schema.tablespaces_extensions WHERE CAST(tablespace_name AS BINARY) = t.name)"
		} else if d.MySQLSince(80016) {
			recent = "t.encryption, 0, ''"
		}
		query = "SELECT t.name, f.path, t.zip_page_size, " + recent + " FROM information_schema.innodb_tablespaces t " +
			"JOIN information_schema.innodb_tablespaces_brief f ON CAST(f.name AS BINARY) = t.name"
	}
	return r.each(ctx, query+general, func(row []string) string {
		create := "CREATE TABLESPACE " + sqltext.QuoteName(row[name]) +
			option("ADD DATAFILE", strings.TrimPrefix(row[path], "./"))
		if row[growth] != "0" {
			create += " AUTOEXTEND_SIZE = " + row[growth]
		}
		if row[blockSize] != "0" {
			create += " FILE_BLOCK_SIZE = " + row[blockSize]
		}
		return create + option("ENCRYPTION =", row[encryption]) + " ENGINE = InnoDB" +
			option("ENGINE_ATTRIBUTE =", row[attribute])
	})
}

func (r serverReader) spatialSystems(ctx context.Context) ([]ServerObject, error) {
	const id, name, definition, organization, code, description = 0, 1, 2, 3, 4, 5
	return r.each(ctx, "SELECT srs_id, srs_name, definition, organization, organization_coordsys_id, description "+
		"FROM information_schema.st_spatial_reference_systems WHERE srs_id <> 0 AND (srs_id IN ("+
		strings.Join(append([]string{"0"}, r.systems...), ", ")+") OR NOT ("+shippedSystems+
		" AND organization <=> 'EPSG' AND organization_coordsys_id <=> srs_id))",
		func(row []string) string {
			create := "CREATE SPATIAL REFERENCE SYSTEM " + row[id] + option("NAME", row[name]) +
				option("DEFINITION", row[definition])
			if row[organization] != "" {
				create += option("ORGANIZATION", row[organization]) + " IDENTIFIED BY " + row[code]
			}
			return create + option("DESCRIPTION", row[description])
		})
}

// shippedSystems is the range that MySQL keeps for those of a release.
const shippedSystems = "srs_id < 32768"

func (r serverReader) foreignServers(ctx context.Context) ([]ServerObject, error) {
	const name, wrapper, listed, port = 0, 1, 2, 3
	list := "''"
	if r.conn.Dialect.MariaDBSince(110700) {
		list = "options" // Any word can be one there.
	}
	return r.each(ctx, "SELECT server_name, wrapper, "+list+", port, host, db, username, password, socket, owner "+
		"FROM mysql.servers", func(row []string) string {
		var values map[string]string
		// A server that was created before an upgrade has no list.
		if json.Unmarshal([]byte(row[listed]), &values) != nil || len(values) == 0 {
			values = map[string]string{"PORT": row[port]}
			for i, word := range fixedOptions {
				if value := row[port+1+i]; value != "" {
					values[word] = value
				}
			}
		}
		var options []string
		for _, word := range slices.Sorted(maps.Keys(values)) {
			options = append(options, serverOption(word, values[word]))
		}
		return fmt.Sprintf("CREATE SERVER %s FOREIGN DATA WRAPPER %s OPTIONS (%s)", sqltext.QuoteName(row[name]),
			sqltext.QuoteName(row[wrapper]), strings.Join(options, ", "))
	})
}

// fixedOptions are keywords, as PORT is.
var fixedOptions = []string{"HOST", "DATABASE", "USER", "PASSWORD", "SOCKET", "OWNER"}

func serverOption(word, value string) string {
	switch keyword := strings.ToUpper(word); {
	case keyword == "PORT" && value != "" && strings.Trim(value, "0123456789") == "":
		return "PORT " + value
	case keyword == "PORT", slices.Contains(fixedOptions, keyword):
		return keyword + " " + dbconn.Quote(value)
	}
	return sqltext.QuoteName(word) + " " + dbconn.Quote(value)
}

// resourceGroups leaves out their processors, which are the host's.
func (r serverReader) resourceGroups(ctx context.Context) ([]ServerObject, error) {
	return r.each(ctx, "SELECT resource_group_name, resource_group_type, thread_priority, "+
		"IF(resource_group_enabled, 'ENABLE', 'DISABLE') FROM information_schema.resource_groups "+
		"WHERE resource_group_name NOT IN ('USR_default', 'SYS_default', 'SYS_internal')", func(row []string) string {
		return fmt.Sprintf("CREATE RESOURCE GROUP %s TYPE = %s THREAD_PRIORITY = %s %s", sqltext.QuoteName(row[0]),
			row[1], row[2], row[3])
	})
}

func (r serverReader) loadableFunctions(ctx context.Context) ([]ServerObject, error) {
	return r.each(ctx, "SELECT name, IF(type = 'aggregate', 'AGGREGATE ', ''), "+
		"ELT(ret + 1, 'STRING', 'REAL', 'INTEGER', '', 'DECIMAL'), dl FROM mysql.func", func(row []string) string {
		return fmt.Sprintf("CREATE %sFUNCTION %s RETURNS %s%s", row[1], sqltext.QuoteName(row[0]), row[2],
			option("SONAME", row[3]))
	})
}

var columnSystem = regexp.MustCompile(`/\*!80003 SRID (\d{1,10}) \*/`)

// SpatialSystems lists those that columns are bound to.
func (c *Catalog) SpatialSystems() (ids []string) {
	for _, t := range c.Tables {
		for _, found := range columnSystem.FindAllSubmatch(t.Create, -1) {
			ids = append(ids, string(found[1]))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (l *cataloger) readServerObjects(ctx context.Context) (err error) {
	if !l.Whole && !l.Accounts {
		return nil
	}
	l.catalog.ServerObjects, err = ReadServerObjects(ctx, l.admin, l.catalog.SpatialSystems())
	if err != nil {
		return err
	}
	var enabled bool
	err = l.admin.Scan(ctx,
		"SELECT @@global.innodb_ft_enable_stopword, COALESCE(@@global.innodb_ft_user_stopword_table, "+
			"@@global.innodb_ft_server_stopword_table, '')", &enabled, &l.catalog.Stopwords.Table)
	l.catalog.Stopwords.Off = !enabled
	return err
}

// Stopwords are the words that a new full-text index of InnoDB's leaves out.
type Stopwords struct {
	Off bool `json:"off,omitempty"`
	// Table has them in place of the built-in ones, and is spelled DATABASE/TABLE.
	Table string `json:"table,omitempty"`
}

var keyBlockSize = regexp.MustCompile(`\n\).* KEY_BLOCK_SIZE=(\d+)`)

// ImpliedTablespaces makes up those that the tables name, for a catalog that does not list any.
func (c *Catalog) ImpliedTablespaces() (implied []ServerObject) {
	if c.Server.MariaDB || slices.Contains(c.ServerObjects.Read, Tablespace) {
		return nil
	}
	for _, t := range c.Tables {
		for _, name := range sqltext.TablespacesIn(string(t.Create), c.Server) {
			o := ServerObject{Kind: Tablespace, Name: name}
			o.Create = sqltext.InDataFolder("CREATE TABLESPACE "+sqltext.QuoteName(name)+" ADD DATAFILE ''", c.Server)
			if size := keyBlockSize.FindSubmatch(t.Create); size != nil {
				kilobytes, _ := strconv.Atoi(string(size[1])) // They are digits.
				o.Create += fmt.Sprint(" FILE_BLOCK_SIZE = ", kilobytes<<10)
			}
			if strings.Contains(string(t.Create), " ENCRYPTION='Y'") {
				o.Create += " ENCRYPTION = 'Y'"
			}
			if _, known := (ServerObjects{List: implied}).Find(o); !known && name != "mysql" {
				implied = append(implied, o)
			}
		}
	}
	return implied
}

// Contradicts reports whether another server's object of the same name would give other results. Where files lie, and
// how a remote server is reached, is each server's own affair, and so are a release's corrections to the EPSG's list.
func (o ServerObject) Contradicts(other ServerObject) bool {
	return o.Kind == SpatialSystem && o.Create != other.Create &&
		!strings.Contains(o.Create, " ORGANIZATION 'EPSG' IDENTIFIED BY "+o.Name)
}
