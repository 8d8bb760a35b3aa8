package protocol

import (
	"crypto/tls"
	"crypto/x509"
	"os"
)

// TLS reads the properties of TLS, under librdkafka's names.
func TLS(properties map[string]string) (*tls.Config, error) {
	trusted, err := os.ReadFile(properties["ssl.ca.location"])
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(trusted)
	if key := properties["ssl.key.location"]; key != "" {
		identity, err := tls.LoadX509KeyPair(properties["ssl.certificate.location"], key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}
