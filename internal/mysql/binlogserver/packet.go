package binlogserver

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	sendBuffer = 64 << 10
	// stallTimeout is how long a client may leave its socket unread, as a replica with a full relay log does.
	stallTimeout = 10 * time.Minute
)

// packets frames one connection. Unlike go-mysql's, it bounds what it reads, and writes a packet piece by piece, so
// that an event of a gigabyte needs no more memory than a small one.
type packets struct {
	conn     net.Conn
	out      *bufio.Writer
	sequence byte
	// left is what the payload that is being written still lacks, and room what the packet that is open does.
	left, room int
	// full says that the open packet has the largest size, which tells the client that another follows.
	full bool
}

func newPackets(conn net.Conn) *packets {
	return &packets{conn: conn, out: bufio.NewWriterSize(patientWriter{conn}, sendBuffer)}
}

type patientWriter struct{ net.Conn }

func (w patientWriter) Write(data []byte) (int, error) {
	_ = w.SetWriteDeadline(time.Now().Add(stallTimeout)) // If it is closed, the write says so.
	return w.Conn.Write(data)
}

// read sends what has been written, and returns the client's next packet. It reads no further, as TLS may follow.
func (p *packets) read(most int) ([]byte, error) {
	if err := p.out.Flush(); err != nil {
		return nil, err
	}
	var header [4]byte
	if _, err := io.ReadFull(p.conn, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[:])) & mysql.MaxPayloadLen
	p.sequence = header[3] + 1
	if size > most {
		return nil, mysql.NewDefaultError(mysql.ER_NET_PACKET_TOO_LARGE)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(p.conn, payload)
	return payload, err
}

// begin announces a payload, all of which must then be given to Write.
func (p *packets) begin(size int) {
	p.left = size
	p.open()
}

func (p *packets) open() {
	p.room = min(p.left, mysql.MaxPayloadLen)
	p.full = p.room == mysql.MaxPayloadLen
	header := binary.LittleEndian.AppendUint32(p.out.AvailableBuffer(), uint32(p.room)|uint32(p.sequence)<<24)
	_, _ = p.out.Write(header) // The next write gives the same error.
	p.sequence++
}

func (p *packets) Write(data []byte) (written int, err error) {
	if len(data) > p.left {
		return 0, fmt.Errorf("a packet is %d bytes longer than was announced", len(data)-p.left)
	}
	for written < len(data) && err == nil {
		var n int
		n, err = p.out.Write(data[written:min(len(data), written+p.room)])
		written, p.left, p.room = written+n, p.left-n, p.room-n
		if p.room == 0 && p.full {
			p.open()
		}
	}
	return written, err
}

func (p *packets) write(payload []byte) error {
	p.begin(len(payload))
	_, err := p.Write(payload)
	return err
}

func (p *packets) writeOK(info string) error {
	payload := []byte{mysql.OK_HEADER, 0, 0, byte(mysql.SERVER_STATUS_AUTOCOMMIT), 0, 0, 0}
	if info != "" {
		payload = append(payload, mysql.PutLengthEncodedString([]byte(info))...)
	}
	return p.write(payload)
}

func (p *packets) writeEOF() error {
	return p.write([]byte{mysql.EOF_HEADER, 0, 0, byte(mysql.SERVER_STATUS_AUTOCOMMIT), 0})
}

// tell sends an error if it is one for clients, and otherwise returns it. Then the client only sees its connection
// end, and a replica tries again.
func (p *packets) tell(err error) error {
	told, is := errors.AsType[*mysql.MyError](err)
	if !is || p.left > 0 {
		return err
	}
	payload := binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, told.Code)
	if err := p.write(append(payload, "#"+told.State+told.Message...)); err != nil {
		return err
	}
	return p.out.Flush()
}

// table is the answer to a query. A nil value is NULL.
type table struct {
	columns []string
	rows    [][]*string
}

func (t *table) add(values ...string) {
	row := make([]*string, len(values))
	for i := range values {
		row[i] = &values[i]
	}
	t.rows = append(t.rows, row)
}

func (p *packets) writeTable(t table) error {
	// An error in writing stays, so the last one says it.
	_ = p.write(mysql.PutLengthEncodedInt(uint64(len(t.columns))))
	for _, name := range t.columns {
		field := mysql.Field{Name: []byte(name), Charset: collation, Type: mysql.MYSQL_TYPE_VAR_STRING,
			ColumnLength: 1 << 16}
		_ = p.write(field.Dump())
	}
	_ = p.writeEOF()
	for _, row := range t.rows {
		var payload []byte
		for _, value := range row {
			if value == nil {
				payload = append(payload, 0xfb)
			} else {
				payload = append(payload, mysql.PutLengthEncodedString([]byte(*value))...)
			}
		}
		_ = p.write(payload)
	}
	return p.writeEOF()
}

func failf(code uint16, format string, args ...any) error {
	return mysql.NewError(code, fmt.Sprintf(format, args...))
}

// stopf returns error 1236, at which a replica stops. Its status shows only some 300 characters, so the cause comes
// first.
func stopf(format string, args ...any) error {
	return failf(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, format, args...)
}
