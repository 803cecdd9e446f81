package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// A transaction takes the write lock as it begins, because one that upgrades
// later fails without waiting. The cache and the log may each grow to 16 MB, so
// that a page which every commit changes is seldom read or copied.
const sqliteSettings = "_txlock=immediate&_busy_timeout=10000&_synchronous=FULL&_foreign_keys=1" +
	"&_pragma=cache_size(-16000)&_pragma=wal_autocheckpoint(4000)"

func openSQLite(ctx context.Context, path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: sqliteSettings}
	connector, err := sqlite.NewConnector(name.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(turns{connector, make(chan struct{}, 1)})
	db.SetMaxIdleConns(16)
	if _, err := db.ExecContext(ctx, "SELECT 1 FROM sqlite_schema"); err != nil {
		db.Close()
		if codeOf(err) == sqlite3.SQLITE_CANTOPEN || codeOf(err) == sqlite3.SQLITE_READONLY {
			err = fmt.Errorf("this user must be able to read and write the file and its folder: %w", err)
		}
		return nil, err
	}
	return db, nil
}

// creating keeps a new file from being used before createPrivate has closed it:
// closing any descriptor of a file drops all of the process's locks on it.
var creating sync.Mutex

func createPrivate(path string) error {
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return errors.New("it is a folder; name a file in it")
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// useWAL does its own waiting, since SQLite's busy timeout does not cover two
// processes that change the journal mode at once.
func useWAL(ctx context.Context, db *sql.DB) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(10 * time.Millisecond) {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if codeOf(err) != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

// Refused reports whether SQLite turned a commit down for what was in it: more
// than the disk has room for, or a broken constraint. None of it is then kept.
func Refused(err error) bool {
	return codeOf(err) == sqlite3.SQLITE_FULL || codeOf(err) == sqlite3.SQLITE_CONSTRAINT
}

// codeOf returns the primary result code of an error from SQLite, and otherwise 0.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
