//! Makes many runs through the library, and prints how many handles that has left open.

#[cfg(windows)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::fs::File;
    use std::os::windows::io::AsRawHandle;
    use std::time::Duration;
    use std::{env, io, thread};

    /// Wine cannot count handles, but gives out the lowest free value, in steps of four.
    fn open_handles() -> io::Result<usize> {
        thread::sleep(Duration::from_millis(200));
        let files = (0..1000)
            .map(|_| File::open("NUL"))
            .collect::<io::Result<Vec<_>>>()?;
        let highest = files.iter().map(|file| file.as_raw_handle().addr()).max();
        Ok(highest.unwrap_or_default() / 4 - files.len())
    }

    let run = |number: u32| -> Result<(), Box<dyn std::error::Error>> {
        let mut policy = penfold::Policy::new();
        policy.net(number % 2 == 1);
        let mut command = penfold::Command::new("probe");
        command.policy(&policy);
        match number % 5 {
            3 => drop(command.args(["sleep", "100000"]).spawn()?),
            _ => assert_eq!(command.args(["say", "ran"]).output()?.stdout, b"ran\n"),
        }
        Ok(())
    };
    let count: u32 = env::args().nth(1).unwrap_or_default().parse()?;
    // Windows' libraries keep a few handles from their first use on.
    (0..2).try_for_each(run)?;
    let before = open_handles()?;
    (0..count).try_for_each(run)?;
    println!("{} handles leaked", open_handles()?.saturating_sub(before));
    Ok(())
}

#[cfg(not(windows))]
fn main() {}
