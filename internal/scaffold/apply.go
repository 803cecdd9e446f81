package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// file is one that init writes.
type file struct {
	name string
	text []byte
}

// undoLog writes files in a folder, and can put everything back as it was.
type undoLog struct {
	dir   string
	steps []func() error
}

func (u *undoLog) write(files ...file) error {
	for _, f := range files {
		path := filepath.Join(u.dir, f.name)
		if err := u.makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
		before, err := os.ReadFile(path)
		undo := func() error { return os.WriteFile(path, before, 0o666) }
		if errors.Is(err, fs.ErrNotExist) {
			undo = func() error { return os.Remove(path) }
		} else if err != nil {
			return err
		}
		out, err := os.Create(path)
		if err != nil {
			return err
		}
		u.steps = append(u.steps, undo)
		_, err = out.Write(f.text)
		if err = errors.Join(err, out.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *undoLog) makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := u.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil {
		return err
	}
	u.steps = append(u.steps, func() error { return os.Remove(path) })
	return nil
}

func (u *undoLog) undo() (err error) {
	for _, step := range slices.Backward(u.steps) {
		err = errors.Join(err, step())
	}
	u.steps = nil
	return err
}
