// Package object reads and writes the objects under one prefix of a bucket, on any S3 server.
//
// Invariant: no call waits for good. A server that is silent for a while has failed.
package object

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	// Someone may be waiting for a read. A write may have a server make room first.
	readPatience, writePatience = 10 * time.Second, 40 * time.Second
	// tries is how often one request is made. Whoever calls tries again later.
	tries = 4
)

// Config says where the objects are. The credentials come from the usual AWS_* variables and files.
type Config struct {
	// Address is s3://BUCKET/PREFIX.
	Address string
	// Endpoint is a URL. It defaults to that of AWS_ENDPOINT_URL, or else to Amazon's.
	Endpoint string
	// Lock is how long nobody can delete or change an object.
	Lock time.Duration
}

// Store is safe for concurrent use.
type Store struct {
	client         minio.Core
	bucket, prefix string
	lock           time.Duration
	// versioned is nil until the server has said whether the bucket keeps versions.
	versioned atomic.Pointer[bool]
}

// Connect checks the settings, and asks the server nothing.
func Connect(config Config) (*Store, error) {
	s := &Store{lock: config.Lock}
	if err := s.parseAddress(config.Address); err != nil {
		return nil, err
	}
	endpoint, err := parseEndpoint(cmp.Or(strings.TrimSpace(config.Endpoint), os.Getenv("AWS_ENDPOINT_URL_S3"),
		os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	options := minio.Options{Secure: endpoint.Scheme == "https", MaxRetries: tries,
		Region: strings.TrimSpace(cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")))}
	if options.Creds, err = findCredentials(); err != nil {
		return nil, err
	}
	if options.Transport, err = newTransport(options.Secure); err != nil {
		return nil, err
	}
	if s.client.Client, err = minio.New(endpoint.Host, &options); err != nil {
		return nil, fmt.Errorf("--bucket-endpoint %s: %w", endpoint, err)
	}
	return s, nil
}

// Address returns s3://BUCKET/PREFIX in its one spelling.
func (s *Store) Address() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }

// At returns the objects under another address on the same server.
func (s *Store) At(address string) (*Store, error) {
	other := &Store{client: s.client}
	return other, other.parseAddress(address)
}

// Lock returns that of the Config.
func (s *Store) Lock() time.Duration { return s.lock }

var plainName = regexp.MustCompile(`^[\pL\pN_=+@-][\pL\pN_=+@. -]*$`)

func (s *Store) parseAddress(address string) error {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(address), "://")
	parts := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	if !strings.EqualFold(scheme, "s3") || len(parts) == 0 {
		return errors.New("--bucket must be s3://BUCKET/PREFIX; give the server's URL with --bucket-endpoint")
	}
	if err := s3utils.CheckValidBucketName(parts[0]); err != nil || strings.Contains(parts[0], ":") {
		return errors.New("--bucket does not begin with a bucket's name, which has 3 to 63 letters, digits, '-' " +
			"and '.'; give the server with --bucket-endpoint, and credentials in AWS_ACCESS_KEY_ID and the like")
	}
	s.bucket = parts[0]
	for _, part := range parts[1:] {
		if !plainName.MatchString(part) {
			return fmt.Errorf("--bucket: %q cannot be a part of the prefix; use letters, digits, '-', '_' and '.'",
				part)
		}
		s.prefix += part + "/"
	}
	const longest = 512 // A key has 1,024 bytes at most.
	if len(s.prefix) > longest {
		return fmt.Errorf("--bucket: the prefix has %d bytes; use one of at most %d", len(s.prefix), longest)
	}
	return nil
}

func parseEndpoint(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil ||
		strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return nil, errors.New("--bucket-endpoint must be the server's URL alone, as in https://s3.example.com:9000; " +
			"the bucket goes in --bucket, and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return u, nil
}

// findCredentials asks a cloud's metadata service only if the environment says that there is one.
func findCredentials() (*credentials.Credentials, error) {
	for _, found := range []*credentials.Credentials{
		credentials.NewEnvAWS(), credentials.NewFileAWSCredentials("", ""),
	} {
		value, err := found.GetWithContext(nil)
		if err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "" {
			return found, nil
		}
	}
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") || cmp.Or(
		os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != "" {
		return credentials.NewIAM(""), nil
	}
	return nil, errors.New("--bucket needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or " +
		"AWS_SHARED_CREDENTIALS_FILE, or for the role of an EC2 instance AWS_EC2_METADATA_DISABLED=false")
}
