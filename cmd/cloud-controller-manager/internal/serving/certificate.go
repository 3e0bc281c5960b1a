package serving

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	selfSignedName = "localhost"
	// The framework's: an hour back for clock skew, and a year ahead.
	selfSignedSkew, selfSignedAge = time.Hour, 365 * 24 * time.Hour
)

// defaultCertificate gives the port a self-signed certificate if no flag names
// one. The framework's way, which is kept for --cert-dir, makes two RSA keys: with
// little CPU to spare, that holds up the first health check for seconds.
func defaultCertificate(secure *options.SecureServingOptions) error {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1)}
	if given := secure.ServerCert; given.CertDirectory != "" || given.CertKey != (options.CertKey{}) {
		return secure.MaybeDefaultWithSelfSignedCerts(selfSignedName, nil, addresses)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: selfSignedName},
		DNSNames:    []string{selfSignedName},
		IPAddresses: addresses,
		NotBefore:   time.Now().Add(-selfSignedSkew),
		NotAfter:    time.Now().Add(selfSignedAge),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed})
	secure.ServerCert.GeneratedCert, err = dynamiccertificates.NewStaticCertKeyContent("self-signed", certPEM, keyPEM)
	return err
}
