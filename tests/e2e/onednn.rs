//! The real oneDNN on its CPU engine, as itself and standing in for an Intel GPU's.

mod heavy {
    use accelkit_test_support::{cached, need, present};
    use serde_json::json;

    use crate::burn_gpus::intel;
    use crate::conformance::run_suite_on;
    use crate::machine::assert_has;
    use crate::program::{Host, assert_mentions, column};
    use crate::simulators::{build, forwarding_to};

    #[test]
    fn cpu_engine_conforms_and_burns() {
        let host = Host::new()
            .with("CONDA_PREFIX", need!(cached("onednn")))
            .with("ACCELKIT_ENGINE", "onednn");
        run_suite_on(
            &host.clone().with_library(cached("onednn/lib")),
            "cpu",
            "1,17,48,130,300,16x48x80",
        );
        let run = host.json("burn -d cpu -s 300 -i 40 -p all", 0);
        assert!(
            column(&run["results"], "engine")
                .as_array()
                .unwrap()
                .iter()
                .all(|engine| engine == "onednn")
        );
        assert_eq!(run["results"][0]["precision"], "fp32");
        assert_eq!(
            host.json("burn -d cpu -s 300 -i 3 --inject bit-flip", 1)["results"][0]["wrong"],
            1
        );
    }

    #[test]
    fn release_that_lacks_a_function_is_called_too_old() {
        let mut library = std::fs::read(need!(cached("onednn/lib/libdnnl.so.3"))).unwrap();
        let name = b"dnnl_primitive_attr_set_deterministic";
        let at = library.windows(name.len()).position(|it| it == name).unwrap();
        library[at] = b'x';
        let host = Host::new().with("ACCELKIT_ENGINE", "onednn");
        host.write("libdnnl.so.3", library);
        let folders = std::env::join_paths([host.path(""), cached("onednn/lib")]).unwrap();
        let said = host.with("LD_LIBRARY_PATH", folders).json("burn -d cpu -s 64 -i 1", 3);
        assert_mentions(said, &["too old", "set_deterministic"]);
    }

    /// An Intel GPU, and a oneDNN that has an engine for it.
    fn gpu() -> Option<Host> {
        let (real, headers) =
            (present(cached("onednn/lib/libdnnl.so.3"))?, cached("onednn/include"));
        let flags = |scratch: &_| {
            [forwarding_to(&real, scratch), vec![format!("-I{}", headers.display())]].concat()
        };
        let host = intel()?.with_library(build("onednn.c", "libdnnl.so.3", "", flags));
        Some(host.with_library(cached("onednn/lib")))
    }

    /// Large enough to be compared on the device.
    const BURN: &str = "burn -s 300x301x40 -i 100";
    const OUTPUT_BYTES: usize = 300 * 301 * 4;

    #[test]
    fn intel_gpu_uses_onednn_only_if_that_build_has_a_gpu_engine() {
        let (Some(cpu_only), Some(host)) = (intel(), gpu()) else { return };
        let engine = |host: &Host| host.json("burn -s 100 -i 5", 0)["results"][0].clone();
        assert_eq!(
            engine(&cpu_only.with("CONDA_PREFIX", cached("onednn")))["engine"],
            "opencl-portable"
        );
        assert_has(
            &engine(&host),
            json!({"engine": "onednn", "runtime_identity": "0000:81:00.0", "checked": 5}),
        );
    }

    #[test]
    fn xmx_kernel_takes_the_place_of_onednn_only_when_asked() {
        let Some(host) = gpu().map(|host| host.with("SIM_CL_XMX", "16")) else { return };
        let host = host.with("ACCELKIT_ENGINE", "matrix");
        let run = host.json("burn -s 70x40x80 -i 2 -p int8,fp32", 0);
        assert_eq!(column(&run["results"], "engine"), json!(["opencl-xmx", "opencl-portable"]));
        let run = host.without("ACCELKIT_ENGINE").json("burn -s 64 -i 2", 0);
        assert_eq!(run["results"][0]["engine"], "onednn");
    }

    #[test]
    fn gpu_engine_conforms() {
        let Some(host) = gpu() else { return };
        run_suite_on(&host, "intel:0", "17,300,1x70000x3,70000x1x3");
    }

    /// How many bytes the host mapped after each of the last 50 products.
    fn mapped_bytes(host: Host, line: &str) -> Vec<usize> {
        let log = host.path("mapped");
        host.clone().with("SIM_DNNL_MAPPED", &log).json(line, 0);
        let lines = std::fs::read_to_string(log).unwrap();
        lines.lines().rev().take(50).map(|line| line.parse().unwrap()).collect()
    }

    #[test]
    fn right_products_stay_on_the_gpu() {
        let Some(host) = gpu() else { return };
        assert_eq!(mapped_bytes(host, BURN), [300; 50]);
    }

    #[test]
    fn gpu_that_cannot_compare_has_every_product_checked_on_the_host() {
        for (fault, value) in [("SIM_DNNL_NO_REDUCTION", "1"), ("SIM_DNNL_BLIND_AFTER", "0")] {
            let Some(host) = gpu() else { return };
            assert_eq!(mapped_bytes(host.with(fault, value), BURN), [OUTPUT_BYTES; 50], "{fault}");
        }
    }

    #[test]
    fn result_says_why_the_gpu_cannot_compare() {
        let Some(host) = gpu().map(|host| host.with("SIM_DNNL_NO_REDUCTION", "1")) else { return };
        let why = &host.json(BURN, 0)["results"][0]["passed_over"][0];
        assert_mentions(why, &["cannot compare", "dnnl_reduction_primitive_desc_create"]);
    }

    #[test]
    fn one_flipped_bit_is_caught_by_either_comparison() {
        let Some(host) = gpu() else { return };
        for (product, byte, bit) in
            [(60, 0, 0), (61, 0, 0), (60, OUTPUT_BYTES - 1, 7), (61, 123_457, 3)]
        {
            let host = host.clone().with("SIM_DNNL_FLIP", format!("{product},{byte},{bit}"));
            assert_has(&host.json(BURN, 1)["results"][0], json!({"checked": 100, "wrong": 1}));
        }
    }

    #[test]
    fn comparison_that_stops_working_hides_no_wrong_product() {
        let Some(host) = gpu() else { return };
        for product in [60, 61] {
            let idle = host.clone().with("SIM_DNNL_IDLE_AFTER", product.to_string());
            assert_eq!(idle.json(BURN, 1)["results"][0]["verdict"], "fail");
            let blind = host.clone().with("SIM_DNNL_BLIND_AFTER", product.to_string());
            blind.json(BURN, 0);
            for flipped in [product, product + 1, product + 9] {
                let both = blind.clone().with("SIM_DNNL_FLIP", format!("{flipped},8,0"));
                assert_eq!(both.json(BURN, 1)["results"][0]["wrong"], 1, "{product} {flipped}");
            }
        }
    }

    #[test]
    fn memory_that_was_asked_for_includes_the_kept_outputs() {
        let (Some(portable), Some(host)) = (intel(), gpu()) else { return };
        let covered = |host: Host| {
            let run = host.json("burn -s 300x301x40 -i 200 --memory 100M", 0);
            run["results"][0]["memory_covered_bytes"].as_u64().unwrap() as usize
        };
        assert_eq!((covered(portable) - covered(host)) / OUTPUT_BYTES, 7);
    }
}
