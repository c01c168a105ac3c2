# shellcheck shell=bash
# A stack's own certificate authority, and its servers' certificate for the name "localhost".

create_certificates() {
    local folder=$STATE/tls
    local request=(openssl req -x509 -config /dev/null -newkey rsa:2048 -nodes -days 3650)
    [[ ! -f $folder/server.pem ]] || return 0
    install -d -m 755 "$folder"
    quietly "${request[@]}" -subj '/CN=sandq development CA' \
        -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign \
        -keyout "$folder/ca.key" -out "$folder/ca.pem"
    quietly "${request[@]}" -subj /CN=localhost -CA "$folder/ca.pem" -CAkey "$folder/ca.key" \
        -addext subjectAltName=DNS:localhost -addext extendedKeyUsage=serverAuth \
        -keyout "$folder/server.key" -out "$folder/server.pem"
    chmod 644 "$folder"/*.pem
    chown "$SERVER_USER" "$folder/server.key"
}
