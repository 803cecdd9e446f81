package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

// lockWait is how long a transaction waits for its turn, and then for another process.
const lockWait = 10 * time.Second

// turns queues the write transactions of one pool. SQLite's own waiters poll,
// with pauses that grow to 100 ms, so under load its lock goes to the newest of
// them and the oldest time out.
type turns struct {
	driver.Connector
	taken chan struct{}
}

// sqliteConn is all that database/sql uses of the driver's connection.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

func (t turns) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := t.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return queuedConn{conn.(sqliteConn), t.taken}, nil
}

type queuedConn struct {
	sqliteConn
	taken chan struct{}
}

func (c queuedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.ReadOnly {
		return c.sqliteConn.BeginTx(ctx, options)
	}
	select {
	case c.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(lockWait):
		return nil, errors.New("the database is locked by another transaction of this process")
	}
	tx, err := c.sqliteConn.BeginTx(ctx, options)
	if err != nil {
		<-c.taken
		return nil, err
	}
	return turn{tx, c.taken}, nil
}

// turn relies on database/sql to end each transaction exactly once.
type turn struct {
	driver.Tx
	taken chan struct{}
}

func (t turn) Commit() error {
	defer func() { <-t.taken }()
	return t.Tx.Commit()
}

func (t turn) Rollback() error {
	defer func() { <-t.taken }()
	return t.Tx.Rollback()
}
